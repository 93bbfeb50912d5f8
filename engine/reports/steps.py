"""What a report says of a model that ran on its own outputs, and of its top choices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..tensors.dtypes import is_float
from ..tensors.values import Value
from ..wording import counted, figure, some

_TOKENS_SHOWN = 40
_SEQUENCES_SHOWN = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Steps:
    """The steps of one input set, counted from 0."""

    asked: int
    run: int
    first: int  # with the worst verdict
    shown: int  # that one, or under a good verdict the closest call
    tokens: tuple[tuple[int, ...], ...] | None  # of each sequence, one for each step
    peak: tuple[int, float] | None = None  # the step with the largest error, and that error

    def lines(self) -> Iterator[str]:
        ran = counted(self.run, "step")
        ran = ran if self.run == self.asked else f"{self.run:,} of {self.asked:,} steps"
        yield f"Ran {ran}, counted from 0. This report is of step {self.shown}."
        if self.peak and self.peak[0] != self.shown:
            yield f"The relative error is largest at step {self.peak[0]}: {figure(self.peak[1])}."
        yield from self.token_lines()

    def token_lines(self) -> Iterator[str]:
        sequences = self.tokens or ()
        for number, tokens in enumerate(sequences[:_SEQUENCES_SHOWN]):
            which = f" of sequence {number}" if sequences[1:] else ""
            yield f"Tokens{which}: {some([*map(str, tokens)], _TOKENS_SHOWN)}"
        if rest := len(sequences[_SEQUENCES_SHOWN:]):
            yield f"and {counted(rest, 'more sequence')} (--json lists them)"


@dataclass(frozen=True, slots=True)
class TopChoice:
    """In how many rows of the logits both sides have their largest value in the same place."""

    output: str
    agreeing: int
    total: int

    @classmethod
    def of(
        cls, output: str | None, ours: Mapping[str, Value], theirs: Mapping[str, Value]
    ) -> TopChoice | None:
        """None unless both runs give `output` in one shape. A row with NaN never agrees."""
        if output is None:
            return None
        actual, wanted = ours.get(output), theirs.get(output)
        if not (isinstance(actual, np.ndarray) and isinstance(wanted, np.ndarray)):
            return None
        if actual.shape != wanted.shape or not (wanted.ndim and wanted.size):
            return None
        if wanted.shape[-1] < 2 or not (is_float(actual.dtype) and is_float(wanted.dtype)):
            return None
        a, b = (x if x.itemsize > 2 else x.astype(np.float32) for x in (actual, wanted))
        same = (a.argmax(-1) == b.argmax(-1)) & ~np.isnan(a.max(-1)) & ~np.isnan(b.max(-1))
        return cls(output, int(same.sum()), int(same.size))

    @property
    def share(self) -> float:
        return self.agreeing / self.total

    def __str__(self) -> str:
        places = f"{self.agreeing:,} of {counted(self.total, 'place')}"
        percent = 100 * self.agreeing // self.total
        return f"The top choice of {self.output!r} agrees in {places} ({percent}%)."


def summed(choices: Iterable[TopChoice | None]) -> TopChoice | None:
    """The agreement over several steps or sets."""
    found = [one for one in choices if one is not None]
    if not found:
        return None
    return TopChoice(found[0].output, sum(x.agreeing for x in found), sum(x.total for x in found))
