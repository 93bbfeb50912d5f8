"""What the reference check finds: each output's error, and the nodes that diverge."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from numpy.typing import NDArray

from ...models.providers import Optimisation
from ...onnx.address import Address, Addressed
from ...reports.base import Verdict
from ...reports.sets import NodeFinding, SetResult
from ...tensors.agreement import Agreement, Tolerance
from ...tensors.results import Counted, Counts
from ...tensors.values import count_bad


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


class Culprit(StrEnum):
    """Whom the expected outputs speak against."""

    EXPORT = "export"
    RUNTIME = "runtime"
    BOTH = "both"  # all three differ
    REFERENCE = "reference"
    ROUNDING = "rounding"  # only the run that does not round to the model's dtype gives them
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class ExpectedCheck:
    """How the run, and the reference, compare with what the user expects of one output."""

    agreement: Agreement
    of_reference: Agreement | None  # None where the reference gave no answer of its own
    tolerance: Tolerance
    value: NDArray[Any] | None = field(default=None, repr=False, compare=False)
    too_precise: bool = False  # whether the run is known to compute in a wider dtype


@dataclass(frozen=True, slots=True, kw_only=True)
class Expectation:
    """Where the expected outputs of one input set came from, and which could not be used."""

    source: str
    not_compared: tuple[str, ...]  # a reason for each
    runner: str  # who made the plain run, in words


@dataclass(frozen=True, slots=True, kw_only=True)
class Fusion(Addressed):
    """Nodes that an optimiser has replaced, addressed by the main one, and what that changes."""

    nodes: tuple[str, ...]
    fused_into: tuple[str, ...]  # operators
    gap: Agreement  # between the two forms, on the same inputs
    steps: int | None  # the largest difference, where the result is quantised
    distance: str
    cure: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OptimiserFault:
    """The graph optimisation that changes a model's outputs, or stops it from running."""

    level: str  # the lowest that has the fault
    remedy: Optimisation  # a run was made with it, and had no fault
    failure: str | None = None  # onnxruntime's error, if the fault is one
    relative_error: float | None = None  # of the worst output, against a run without optimisation
    steps: int | None = None
    fusions: tuple[Fusion, ...] = ()  # worst first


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
    expected: ExpectedCheck | None = None  # None if the user expects nothing of it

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

    @property
    def only_runtime_is_bad(self) -> bool:
        """Whether it holds NaN or Inf at places where the reference's is finite."""
        if self.reference is None or not (self.reason and self.counts.has_issues):
            return False
        return count_bad([self.reference]).total_issues < self.counts.total_issues

    @property
    def unexpected(self) -> str | None:
        """Why it is not what the user expects, if it is not."""
        return None if self.expected is None else self.expected.agreement.reason

    @property
    def culprit(self) -> Culprit | None:
        """Which side the expected value speaks against, if any."""
        if self.expected is None:
            return None
        other = self.expected.of_reference
        if not self.unexpected:
            side = Culprit.ROUNDING if self.expected.too_precise else Culprit.REFERENCE
            return side if self.reason and other and not other.agrees else None
        if other is None or (other.agrees and not self.reason):
            return Culprit.UNKNOWN
        if other.agrees:
            return Culprit.RUNTIME
        return Culprit.BOTH if self.reason else Culprit.EXPORT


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
    makes_bad: bool = False  # whether the first node or the optimiser is why there is NaN or Inf
    optimiser: OptimiserFault | None = None
    expectation: Expectation | None = None

    @property
    def primary(self) -> Address | None:
        """The node that the answer leads with."""
        if self.bad_output and not self.is_spoilt_by_runtime:
            return None
        if self.divergences:
            return self.divergences[0].address
        leads = self.optimiser and self.causes[:1] == (DifferenceCause.OPTIMISATION,)
        fusions = self.optimiser.fusions if self.optimiser and leads else ()
        return fusions[0].address if fusions else None

    @property
    def bad_output(self) -> OutputCheck | None:
        """An output with NaN or Inf: if possible, one that is finite in the reference's run."""
        bad = (output for output in self.outputs if output.counts.has_issues)
        return max(bad, key=lambda output: output.only_runtime_is_bad, default=None)

    @property
    def is_spoilt_by_runtime(self) -> bool:
        """Whether a kernel or an optimiser gives NaN or Inf where the model has none."""
        bad = self.bad_output
        return bool(bad and bad.only_runtime_is_bad and self.makes_bad)

    @property
    def culprit(self) -> Culprit | None:
        """Whom the expected outputs speak against, over all of them."""
        found = {output.culprit for output in self.outputs}
        if {Culprit.EXPORT, Culprit.RUNTIME} <= found or Culprit.BOTH in found:
            return Culprit.BOTH
        order = (
            Culprit.EXPORT,
            Culprit.RUNTIME,
            Culprit.UNKNOWN,
            Culprit.ROUNDING,
            Culprit.REFERENCE,
        )
        return next((one for one in order if one in found), None)

    @property
    def has_values(self) -> bool:
        return any(output.counts.total_elements for output in self.outputs)

    @property
    def closeness(self) -> tuple[float, ...]:
        gaps = (one.expected.agreement.relative_error for one in self.outputs if one.expected)
        return (max([self.largest_error, *gaps]),)

    @property
    def finding(self) -> Verdict:
        if any(output.counts.has_issues for output in self.outputs):
            return Verdict.NON_FINITE
        if self.divergences or any(one.reason or one.unexpected for one in self.outputs):
            return Verdict.DIFFERS
        left_out = self.expectation and self.expectation.not_compared
        if self.unchecked or left_out or (self.optimiser and self.optimiser.failure):
            return Verdict.INCOMPLETE
        return Verdict.AGREES if self.checked or self.expectation else Verdict.CLEAN

    @property
    def leading_error(self) -> float:
        return self.largest_error

    @property
    def largest_error(self) -> float:
        return max((output.relative_error or 0.0 for output in self.outputs), default=0.0)

    @property
    def outputs_worst_first(self) -> list[OutputCheck]:
        return sorted(
            self.outputs,
            key=lambda one: (not one.counts.has_issues, not one.reason, not one.unexpected),
        )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the inputs and outputs, by name."""
        return dict(self.input_shapes) | {output.name: output.shape for output in self.outputs}
