"""What the reference check finds: each output's error, and the nodes that diverge."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from numpy.typing import NDArray

from ...onnx.address import Addressed
from ...reports.base import Verdict
from ...reports.sets import NodeFinding, SetResult
from ...tensors.agreement import Agreement, Tolerance
from ...tensors.results import Counted, Counts


class DifferenceCause(StrEnum):
    """Why outputs differ when no single node does."""

    FLOAT16 = "onnxruntime computes float16 in float32"
    BFLOAT16 = "onnxruntime computes bfloat16 in float32"
    WHOLE_GRAPH = "onnxruntime runs the whole graph otherwise than its nodes"
    OPTIMISATION = "graph optimisation changes the numbers"
    AMPLIFICATION = "the model amplifies rounding"
    LOOP_CONDITION = "onnxruntime ends a loop early"

    @property
    def is_wider_arithmetic(self) -> bool:
        return self in (DifferenceCause.FLOAT16, DifferenceCause.BFLOAT16)


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputCheck(Counted):
    """One output, or one array of an output that is a sequence or a map."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    counts: Counts
    agreement: Agreement | None = None  # None if it was not compared
    tolerance: Tolerance | None = None
    value: NDArray[Any] | None = field(default=None, repr=False, compare=False)
    reference: NDArray[Any] | None = field(default=None, repr=False, compare=False)

    @property
    def max_abs_error(self) -> float | None:
        return None if self.agreement is None else self.agreement.max_abs_error

    @property
    def relative_error(self) -> float | None:
        return None if self.agreement is None else self.agreement.relative_error

    @property
    def reason(self) -> str | None:
        """Why it differs, if it does."""
        return None if self.agreement is None else self.agreement.reason


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeCheck(Addressed):
    """A node's error when both executors get the same inputs. In a loop, its worst iteration."""

    relative_error: float
    max_abs_error: float
    tolerance: float
    reason: str | None = None  # why it diverges, if it does


@dataclass(frozen=True, kw_only=True)
class SetCheck(SetResult):
    """The outputs of one input set, and what the check found."""

    input_shapes: tuple[tuple[str, tuple[int, ...]], ...]
    sizes: tuple[tuple[str, int], ...]  # of the inputs' named dimensions
    outputs: tuple[OutputCheck, ...]
    checked: bool = False
    nodes: tuple[NodeCheck, ...] = ()  # empty unless the check went node by node
    divergences: tuple[NodeFinding, ...] = ()
    unchecked: tuple[NodeFinding, ...] = ()
    causes: tuple[DifferenceCause, ...] = ()  # of a difference for which no node is to blame
    hidden_overflow: str | None = None  # the label of the first node that overflows in float16
    explanations: tuple[str, ...] = ()

    @property
    def has_values(self) -> bool:
        return any(output.counts.total_elements for output in self.outputs)

    @property
    def closeness(self) -> tuple[float, ...]:
        return (self.largest_error,)

    @property
    def finding(self) -> Verdict:
        if any(output.counts.has_issues for output in self.outputs):
            return Verdict.NON_FINITE
        if self.divergences or any(output.reason for output in self.outputs):
            return Verdict.DIFFERS
        if self.unchecked:
            return Verdict.INCOMPLETE
        return Verdict.AGREES if self.checked else Verdict.CLEAN

    @property
    def largest_error(self) -> float:
        return max((output.relative_error or 0.0 for output in self.outputs), default=0.0)

    @property
    def outputs_worst_first(self) -> list[OutputCheck]:
        return sorted(self.outputs, key=lambda one: (not one.counts.has_issues, not one.reason))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the inputs and outputs, by name."""
        return dict(self.input_shapes) | {output.name: output.shape for output in self.outputs}
