"""The result of `fix`: what stays float32 and why, how close the result is, and the model."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar

from nanscope.engine.access import PathLike
from nanscope.engine.errors import UsageError
from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.wording import counted, figure, spell_size
from nanscope.engine.writing import atomic_write


class Ground(StrEnum):
    """Why a node is float32. Each value reads after a count of nodes."""

    RANGE = "too close to float16's limit of 65,504"
    UNDERFLOW = "too small for float16"
    COARSE = "too coarse for a Softmax or a sine"
    INTEGERS = "on the way to a cast to integers"
    ACCURACY = "needed to meet the tolerance"
    RANDOM = "drawing random numbers"
    NOT_RUN = "not run by these inputs"
    AROUND_NOT_RUN = "around a branch or body that was not run"
    OPERATOR = "not convertible"
    ALREADY = "float32 already"
    REGION = "completing a float32 region"


@dataclass(frozen=True, slots=True)
class Kept:
    """A node that computes in float32."""

    name: str
    op_type: str
    ground: Ground
    reason: str


@dataclass(frozen=True, slots=True)
class Peak:
    """The largest finite magnitude that a node reads or writes in the float32 run."""

    name: str
    largest: float
    kept: bool


@dataclass(frozen=True, slots=True)
class Checked:
    """The strict run of the new model on one input set, against the float32 run."""

    label: str
    generated: tuple[str, ...]
    relative_error: float  # of the worst output
    problem: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class FixReport(Report):
    command: ClassVar[str] = "fix"

    tolerance: float
    margin: float
    failure: str | None = None
    generated_inputs: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    sets: tuple[Checked, ...] = ()
    output: Path | None = None  # where the model was written
    lifted: bool = False  # whether the source was float16 already
    widened: bool = False  # whether the standard is the source's narrow weights, run in float32
    converted: int = 0  # how many nodes are float16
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
        note = ", on generated inputs" if self.generated_inputs else ""
        if self.failure is not None:
            return f"{self.failure}{note}"
        standard = "a float32 run of its own weights" if self.widened else "float32"
        gain = "" if self.converted else ", but no node of it is float16"
        return (
            f"the new model matches {standard} "
            f"(relative error {figure(self.relative_error or 0, 2)}) "
            f"at {self.size_ratio:.0%} of the size{gain}{note}"
        )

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
        lines = []
        if self.kept or self.converted:
            state = "are now" if self.lifted else "stay"
            total = counted(len(self.kept) + self.converted, "node")
            count = f"{len(self.kept):,} of {total}"
            if self.failure is None:
                lines.append(f"{count} {state} float32")
            else:
                lines.append(f"The last attempt had {count} in float32")
        counts = Counter(kept.ground for kept in self.kept)
        for ground in filter(counts.get, Ground):
            first = next(kept for kept in self.kept if kept.ground is ground)
            lines.append(f"{counts[ground]:6,} {ground}; first {first.name}")
        if self.failure is not None:
            return [*lines, "Nothing was written."]
        sets = counted(len(self.sets), "input set")
        lines += [
            "",
            f"Checked by a strict run on {sets} (tolerance {self.tolerance:g}, margin "
            f"{self.margin:g}). --json gives every reason.",
        ]
        if self.output is None or self.sizes is None:
            return [*lines, "Not written yet: call .save(path)."]
        before, after = map(spell_size, self.sizes)
        return [*lines, f"Wrote {self.output} ({after}, from {before})."]

    def _json_fields(self) -> dict[str, Any]:
        return {
            "provider": self.provenance.provider,
            "generated_inputs": self.generated_inputs,
            "output": self.output,
            "tolerance": self.tolerance,
            "margin": self.margin,
            "relative_error": self.relative_error,
            "size_ratio": self.size_ratio,
            "kept": [
                {"name": kept.name, "op_type": kept.op_type, "reason": kept.reason}
                for kept in self.kept
            ],
            "sets": [
                {
                    "label": checked.label,
                    "verdict": Verdict.FAILED if checked.problem else Verdict.VERIFIED,
                    "generated_inputs": checked.generated,
                    "relative_error": checked.relative_error,
                }
                for checked in self.sets
            ],
        }
