"""The result of the reference check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from numpy.typing import NDArray

from nanscope.engine.analysis.notes import generated_elsewhere
from nanscope.engine.analysis.run import text
from nanscope.engine.models.job import Job
from nanscope.engine.models.signature import Signature
from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.tensors.agreement import Agreement, Tolerance
from nanscope.engine.tensors.results import Counted, Counts


class Cause(StrEnum):
    FLOAT16 = "onnxruntime computes float16 in float32"
    BFLOAT16 = "onnxruntime computes bfloat16 in float32"
    WHOLE_GRAPH = "onnxruntime runs the whole graph otherwise than its nodes"
    OPTIMISATION = "graph optimisation changes the numbers"
    AMPLIFICATION = "the model amplifies rounding"
    LOOP_CONDITION = "onnxruntime ends a loop early"

    @property
    def is_wider_arithmetic(self) -> bool:
        return self in (Cause.FLOAT16, Cause.BFLOAT16)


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
class Finding:
    """A node, and what there is to say of it."""

    name: str
    op_type: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeCheck:
    """A node given the same inputs on both executors; of several executions, the telling one."""

    key: str
    execution: int  # from 0, counting this node's alone
    name: str
    op_type: str
    relative_error: float
    max_abs_error: float
    tolerance: float
    reason: str | None = None  # why it diverges, if it does


@dataclass(frozen=True, slots=True, kw_only=True)
class SetResult:
    """What one input set gave."""

    label: str
    generated: tuple[str, ...]
    input_shapes: tuple[tuple[str, tuple[int, ...]], ...]
    sizes: tuple[tuple[str, int], ...]  # of the inputs' named dimensions
    outputs: tuple[OutputCheck, ...]
    checked: bool = False
    nodes: tuple[NodeCheck, ...] = ()  # empty unless the check went node by node
    divergences: tuple[Finding, ...] = ()
    unchecked: tuple[Finding, ...] = ()
    causes: tuple[Cause, ...] = ()  # of a difference for which no node is to blame
    hidden_overflow: str | None = None  # the first node that overflows in true float16
    explanations: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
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

    @property
    def headline(self) -> str:
        return text.headline(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class RunReport(Report):
    """With several input sets, the attributes describe the worst, and `sets` holds them all."""

    command: ClassVar[str] = "run"

    job: Job  # with `tf32`, enough to compute a node's tensors again
    tf32: bool
    provider: str
    signature: Signature
    sets: tuple[SetResult, ...]
    cpu_nodes: tuple[Finding, ...] = ()  # those that fell from CUDA to the CPU
    written: tuple[str, ...] = ()  # a sentence on each file that was asked for

    @property
    def worst(self) -> SetResult:
        return worst_of(self.sets)

    @property
    def verdict(self) -> Verdict:
        return self.worst.verdict

    @property
    def outputs(self) -> tuple[OutputCheck, ...]:
        return self.worst.outputs

    @property
    def divergences(self) -> tuple[Finding, ...]:
        return self.worst.divergences

    @property
    def unchecked(self) -> tuple[Finding, ...]:
        return self.worst.unchecked

    @property
    def headline(self) -> str:
        worst = self.worst
        if len(self.sets) == 1:
            return worst.headline
        note = generated_elsewhere((s.label, s.generated) for s in self.sets if s is not worst)
        return f"{worst.headline}; worst of {len(self.sets)} input sets: {worst.label}{note}"

    def _details(self) -> list[str]:
        return text.details(self)

    def _json_fields(self) -> dict[str, Any]:
        return {
            "provider": self.provider,
            **_set_json(self.worst),
            "cpu_nodes": _findings_json(self.cpu_nodes),
            "sets": [
                {"label": result.label, "verdict": result.verdict, **_set_json(result)}
                for result in self.sets
            ],
        }


def worst_of(sets: Sequence[SetResult]) -> SetResult:
    return max(sets, key=lambda result: (result.verdict.severity, result.largest_error))


def _findings_json(findings: Sequence[Finding]) -> list[dict[str, str]]:
    return [{"name": one.name, "op_type": one.op_type, "reason": one.reason} for one in findings]


def _set_json(result: SetResult) -> dict[str, Any]:
    return {
        "generated_inputs": result.generated,
        "outputs": [
            {
                "name": output.name,
                "dtype": output.dtype,
                "shape": output.shape,
                "nan_count": output.counts.nan_count,
                "pos_inf_count": output.counts.pos_inf_count,
                "neg_inf_count": output.counts.neg_inf_count,
                "max_abs_error": output.max_abs_error,
                "relative_error": output.relative_error,
                "tolerance": output.tolerance and output.tolerance.relative,
                "reason": output.reason,
            }
            for output in result.outputs
        ],
        "nodes_compared": len(result.nodes),
        "divergences": _findings_json(result.divergences),
        "unchecked": _findings_json(result.unchecked),
        "explanations": result.explanations,
    }
