"""Why outputs differ when no node does.

Three steps lead from the reference to the plain run: to onnxruntime's kernels, to one session for
the whole graph, and to its optimised form. Each is measured by itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ...execution.events import Returned, Step
from ...execution.executors import Executor
from ...execution.stepper import Stepper
from ...onnx.graph import Node
from ...onnx.model import Model
from ...onnx.traits import Trait
from ...tensors.agreement import Agreement, Precision, Tolerance
from ...tensors.values import Value, count_bad, paired_leaves
from ...wording import counted, figure
from .backend import CheckBackend
from .pairs import judge_all, judge_pair
from .results import DifferenceCause


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """A plain run and a reference run whose outputs differ, with all that gave them."""

    model: Model
    values: Mapping[str, Value]
    executor: Executor
    plain: Mapping[str, Value]
    expected: Mapping[str, Value]
    tolerances: Mapping[str, Tolerance]
    precision: Precision

    def gap(self, outputs: Mapping[str, Value], reference: Mapping[str, Value]) -> Agreement:
        """How the worst output of one run compares with that of another."""
        return max(
            (a for _, a in judge_all(outputs, reference, self.tolerances)), key=Agreement.badness
        )


Explanation: TypeAlias = dict[DifferenceCause, list[str]]


def explain(difference: Difference) -> tuple[Explanation, Node | None]:
    """The causes of a difference, each with its sentences, and the first hidden overflow."""
    model, values, executor = difference.model, difference.values, difference.executor
    stepper = Stepper(model, values, executor.backend())
    overflows = _overflows(stepper)
    strict = stepper.values
    whole = executor.open(model, optimise=False)(values)
    kernels, session, optimiser = gaps = (
        difference.gap(strict, difference.expected),
        difference.gap(whole, strict),
        difference.gap(difference.plain, whole),
    )
    # Three gaps within the tolerance may add up past it; the widest then takes the blame.
    widest = max(gaps, key=Agreement.badness)
    by_kernels, by_session, by_optimiser = (gap is widest or not gap.agrees for gap in gaps)
    found: Explanation = {}
    if by_session and difference.precision is not Precision.FULL:
        found[DifferenceCause[difference.precision.name]] = list(
            _wider_arithmetic(difference, session, overflows)
        )
    elif by_session and not by_kernels:  # where rounding is amplified, any two runs differ
        found[DifferenceCause.WHOLE_GRAPH] = [
            "onnxruntime gives other outputs for the whole graph than node by node, even without "
            f"optimisation: they differ {_by(session)}. It rounds otherwise where weights are "
            "constants, and runs Loop, If and Scan by itself."
        ]
    if by_optimiser:
        found[DifferenceCause.OPTIMISATION] = [
            "Graph optimisation changes the numbers: with it, onnxruntime's outputs differ from "
            f"those without it {_by(optimiser)}."
        ]
    if by_kernels:
        found |= _drift(difference, kernels)
    is_hidden = overflows and any(cause.is_wider_arithmetic for cause in found)
    return found, overflows[0] if is_hidden else None


def _by(gap: Agreement) -> str:
    if gap.comparison is None:
        return "in shape"
    if gap.comparison.mismatched:
        share = f"in {gap.comparison.mismatched:,} of {gap.comparison.total_elements:,} values"
        return share if gap.comparison.exact else f"{share}, by being NaN or Inf"
    if gap.comparison.reference_largest == 0:
        return "entirely, as one side is all zeros"
    return f"by {figure(gap.relative_error, 2)} (relative error)"


def _overflows(stepper: Stepper) -> list[Node]:
    """The nodes that add Inf to a float16 tensor. Those to -Inf, often mere masks, come last."""
    found: dict[Node, bool] = {}
    for event in stepper:
        if isinstance(event, Step) and event.node.has(Trait.GROWS):
            narrow = [h.value for h in event.outputs if Precision.of(h.value) is Precision.FLOAT16]
            after = count_bad(narrow)
            if after.pos_inf_count or after.neg_inf_count:
                before = count_bad([held.value for held in event.inputs])
                if after.pos_inf_count and not before.pos_inf_count:
                    found[event.node] = True
                elif not before.has_issues:
                    found.setdefault(event.node, False)
    return sorted(found, key=lambda node: not found[node])


def _wider_arithmetic(
    difference: Difference, gap: Agreement, overflows: list[Node]
) -> Iterator[str]:
    dtype = difference.precision.name.lower()
    provider = difference.executor.provider
    where = "the CPU provider"
    if provider.is_accelerator:  # CUDA rounds after each kernel; what compiles a graph need not
        where = provider.name if provider.compiles else "a CPU kernel"
    yield (
        f"The plain run is too precise: {where} does not round to {dtype} between nodes. "
        f"Held in {dtype}, onnxruntime's own outputs differ {_by(gap)}."
    )
    if overflows:
        more = f", as do {counted(len(overflows) - 1, 'other node')}" if overflows[1:] else ""
        yield (
            f"In true float16, {overflows[0]!r} overflows{more}; the plain run hides that. "
            "`nanscope trace` tells which overflow matters, and `nanscope fix` mends it."
        )


def _drift(difference: Difference, gap: Agreement) -> Explanation:
    node = _first_drift(difference)
    if node is not None and node.op_type == "Loop" and not any(node.inputs[1:2]):
        line = (
            f"The two runs part at {node!r}, which has no condition input. The specification "
            "then ignores the condition that its body returns, but onnxruntime obeys it."
        )
        return {DifferenceCause.LOOP_CONDITION: [line]}
    line = (
        "The model amplifies rounding: on the same inputs each node agrees, but their small "
        f"errors grow until the outputs differ {_by(gap)}."
    )
    start = [] if node is None else [f"The two runs first drift past the tolerance at {node!r}."]
    return {DifferenceCause.AMPLIFICATION: [line, *start]}


def _first_drift(difference: Difference) -> Node | None:
    """The first node at which the two backends differ, each running on its own values."""
    tolerance = min(difference.tolerances.values(), key=lambda one: one.relative)
    actual, wanted = (
        _main_graph_steps(Stepper(difference.model, difference.values, backend))
        for backend in (difference.executor.backend(), CheckBackend(difference.executor))
    )
    for step, expected in zip(actual, wanted, strict=True):
        for name, a, b in zip(step.node.outputs, step.outputs, expected.outputs, strict=False):
            pairs = paired_leaves(name, a.value, b.value)
            if name and not all(judge_pair(pair, tolerance).agrees for pair in pairs):
                return step.node
    return None


def _main_graph_steps(stepper: Stepper) -> Iterator[Step | Returned]:
    return (e for e in stepper if isinstance(e, Step | Returned) and not e.place.within)
