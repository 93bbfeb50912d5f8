"""The comparison of one tensor of B with its twin in A."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

from ...onnx.address import Address, Kind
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
