"""The report of `nanscope fix`, which may hold the new model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from ...access import PathLike
from ...errors import UsageError
from ...reports.base import Verdict, json_of
from ...reports.sets import SetsReport, generated_note
from ...writing import atomic_write
from . import text
from .results import Kept, KeptName, Peak, SetVerification, Trial


@dataclass(frozen=True, kw_only=True, repr=False)
class FixReport(SetsReport[SetVerification]):
    """A verified mixed-precision model, or why there is none. An early failure has no `sets`."""

    command: ClassVar[str] = "fix"

    tolerance: float
    margin: float
    failure: str | None = None
    failed_step: int | None = None  # of a failure that left no `sets`
    generated_inputs: tuple[str, ...] = ()
    quantised: str | None = None  # the model that was repaired, if it was a quantised one
    error_before: float | None = None  # of that model
    kept: tuple[Kept | KeptName, ...] = ()
    sets: tuple[SetVerification, ...] = ()
    output: Path | None = None  # where the model was written
    lifted: bool = False  # whether the source was float16 already
    widened: bool = False  # whether the baseline is the source's narrow weights, run in float32
    converted: int = 0  # how many nodes are float16, or stay quantised
    trial: Trial | None = None  # on varied inputs
    peaks: tuple[Peak, ...] = ()
    sizes: tuple[int, int] | None = None  # in bytes, before and after
    content: bytes | None = field(default=None, compare=False)  # of a model not yet written

    @property
    def verdict(self) -> Verdict:
        return Verdict.VERIFIED if self.failure is None else Verdict.FAILED

    @property
    def relative_error(self) -> float | None:
        """Of the worst output on the worst input set; None if nothing could be compared."""
        return max((checked.relative_error for checked in self.sets), default=None)

    @property
    def size_ratio(self) -> float | None:
        """The new model's size over the old one's; None if there is no new model."""
        return None if self.sizes is None else self.sizes[1] / self.sizes[0]

    @property
    def headline(self) -> str:
        if self.failure is None:
            notes = self._steps_note() + self._sets_note()
        else:  # which names its own step
            notes = self._sets_note() if self._failing else ""
        return self._answer() + notes + generated_note(self.generated_inputs)

    @property
    def step(self) -> int | None:
        return self.failed_step if self.failed_step is not None else super().step

    def cut_short(self, reason: str) -> Self:
        return replace(self, unfinished=reason, failure=text.out_of_time(self))

    def _answer(self) -> str:
        return text.headline(self)

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write the verified model of a fix that was given no `output`."""
        if self.failure is not None:
            raise UsageError(f"the fix failed, so there is no model to save: {self.failure}")
        if self.content is None:
            raise UsageError(f"the model is already written: copy {self.output}")
        sources = (*self.provenance.files, *self.provenance.input_files)
        with atomic_write(path, force=force, sources=sources) as scratch:
            scratch.write_bytes(self.content)
        return Path(path)

    def _details(self) -> list[str]:
        return text.details(self) + self._provider_lines()

    def _set_fields(self, result: SetVerification) -> dict[str, Any]:
        return {"relative_error": result.relative_error}

    def _top_json(self) -> dict[str, Any]:
        return {
            **json_of(self, "generated_inputs output tolerance margin relative_error size_ratio"),
            **json_of(self, "quantised error_before"),
            "kept": [
                json_of(kept, "name op_type module reason")
                | ({"exclude_as": str(kept)} if isinstance(kept, KeptName) else {})
                for kept in self.kept
            ],
        }
