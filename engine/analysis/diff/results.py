"""What a diff finds: each tensor's error, and the suspects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from ...onnx.address import Addressed
from ...reports.base import Verdict
from ...reports.sets import ROW_BYTES, SetResult
from ...tensors.picture import Picture
from ..pairing.tensor_diff import TensorDiff

_PICTURES_BYTES = 1 << 16  # roughly


@dataclass(frozen=True, slots=True, kw_only=True)
class Suspect(Addressed):
    """A node of A whose replacement in B changes the outputs."""

    output_error: float  # the change in A's worst output when only this is computed B's way
    local_error: float  # the change in its own result, given A's inputs
    tensor: str  # that result
    nodes: tuple[str, ...]  # all the nodes of A that B replaces as one; usually just this one
    replaced_by: tuple[str, ...]  # the operators that B uses for them
    reason: str | None = None  # what is wrong with its quantised weights, if that is plain

    @property
    def path(self) -> str:
        """Its label, and then the nodes around it from the inside out."""
        return " in ".join((self.address.label, *reversed(self.within)))


@dataclass(frozen=True, slots=True)
class Skipped:
    """A name that both sides have, for tensors that are not each other's twin."""

    name: str
    reason: str


@dataclass(frozen=True, slots=True)
class Pictures:
    """Pooled heatmaps of one tensor in A, in B, and of |B − A|."""

    name: str
    a: Picture
    b: Picture
    difference: Picture


@dataclass(frozen=True, kw_only=True)
class SetDiff(SetResult):
    """The comparison of two models on one input set, or of two tensor files."""

    tensors: tuple[TensorDiff, ...] = ()  # in A's order
    suspects: tuple[Suspect, ...] = ()  # worst first
    only_a: tuple[str, ...] = ()  # outputs, or the tensors of a file
    only_b: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    failures: tuple[str, ...] = ()  # what could not be run or read
    pictures: Pictures | None = None  # of the worst output or tensor
    in_plain_runs: str | None = None  # how an output differs there, if it does only there
    is_ranked: bool = True  # false if time ran out before all suspects were tested

    @property
    def judged(self) -> list[TensorDiff]:
        """The tensors on which the verdict rests: those that differ first, state last, by error."""
        return sorted(
            (row for row in self.tensors if row.decides),
            key=lambda row: (row.reason is not None, row.name not in self.state, row.badness()),
            reverse=True,
        )

    @property
    def leading(self) -> list[str]:
        """The outputs on which suspects are ranked: state too, only if nothing else differs."""
        names = [row.name for row in self.judged]
        return [name for name in names if name not in self.state or names[0] in self.state]

    @property
    def leading_error(self) -> float:
        return max((row.distance for row in self.judged if row.name not in self.state), default=0.0)

    @property
    def detail_bytes(self) -> int:
        return ROW_BYTES * len(self.tensors) + _PICTURES_BYTES * bool(self.pictures)

    def summarised(self) -> Self:
        return replace(self, tensors=tuple(t for t in self.tensors if t.decides), pictures=None)

    @property
    def differing(self) -> list[TensorDiff]:
        return [tensor for tensor in self.judged if tensor.reason is not None]

    @property
    def has_values(self) -> bool:
        return any(tensor.has_values for tensor in self.tensors if tensor.decides)

    @property
    def closeness(self) -> tuple[float, ...]:
        return next(((row.name not in self.state, *row.badness()) for row in self.judged), ())

    @property
    def finding(self) -> Verdict:
        if self.differing or self.in_plain_runs:
            return Verdict.DIFFERS
        if self.failures or self.only_a or self.only_b:
            return Verdict.INCOMPLETE
        return Verdict.AGREES
