"""What a diff finds: each tensor's error, and the suspects."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

from ...onnx.address import Address, Addressed, Kind
from ...reports.base import Verdict
from ...reports.sets import SetResult
from ...tensors.picture import Picture
from ...wording import figure


class Role(StrEnum):
    """What a compared tensor is to its model or file."""

    OUTPUT = "output"
    ACTIVATION = "activation"
    WEIGHT = "weight"
    TENSOR = "tensor"  # of a tensor file


@dataclass(frozen=True, slots=True, kw_only=True)
class TensorDiff:
    """B's tensor against A's. In a loop, the worst iteration."""

    name: str
    role: Role
    writer: Address | None = None  # the node of A that computes it
    shape: tuple[int, ...] = ()
    dtype_a: str = ""
    dtype_b: str = ""
    max_abs_error: float = 0.0
    relative_error: float = 0.0
    mismatched: int = 0  # places that are unlike in being NaN or Inf, and unequal strings
    finite: int = 0  # places that are finite on both sides
    has_values: bool = False  # false for an empty tensor, and a sequence of nothing else
    comparable: bool = True  # false if the two cannot be laid over one another
    tolerance: float | None = None  # outputs and the tensors of files are judged
    reason: str | None = None  # why they disagree
    has_lost_slice: bool = False

    @property
    def op_type(self) -> str | None:
        return self.writer.op_type if self.writer else None

    @property
    def module(self) -> str | None:
        return self.writer.module if self.writer else None

    @property
    def address(self) -> Address:
        return Address(Kind.TENSOR, self.name, self.name, self.op_type, self.module)

    @property
    def distance(self) -> float:
        """The relative error, or +inf if the two are unlike in NaN or Inf."""
        return math.inf if self.mismatched else self.relative_error

    @property
    def decides(self) -> bool:
        """Whether the verdict rests on it."""
        return self.role in (Role.OUTPUT, Role.TENSOR)

    @property
    def summary(self) -> str:
        text = f"relative error {figure(self.relative_error)}"
        if self.mismatched:
            text = f"{self.mismatched:,} unlike in being NaN or Inf; elsewhere, {text}"
        return self.reason or text

    def badness(self) -> tuple[bool, float, float]:
        """A key by which `max` finds the worst."""
        return self.reason is not None, self.distance, self.relative_error


@dataclass(frozen=True, slots=True, kw_only=True)
class Suspect(Addressed):
    """A node of A whose replacement in B changes the outputs."""

    output_error: float  # the change in A's worst output when only this is computed B's way
    local_error: float  # the change in its own result, given A's inputs
    tensor: str  # that result
    nodes: tuple[str, ...]  # all the nodes of A that B replaces as one; usually just this one
    replaced_by: tuple[str, ...]  # the operators that B uses for them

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

    @property
    def judged(self) -> list[TensorDiff]:
        """The tensors on which the verdict rests, worst first."""
        return sorted((t for t in self.tensors if t.decides), key=TensorDiff.badness, reverse=True)

    @property
    def differing(self) -> list[TensorDiff]:
        return [tensor for tensor in self.judged if tensor.reason is not None]

    @property
    def has_values(self) -> bool:
        return any(tensor.has_values for tensor in self.tensors if tensor.decides)

    @property
    def closeness(self) -> tuple[float, ...]:
        return next((row.badness() for row in self.judged), ())

    @property
    def finding(self) -> Verdict:
        if self.differing:
            return Verdict.DIFFERS
        if self.failures or self.only_a or self.only_b:
            return Verdict.INCOMPLETE
        return Verdict.AGREES
