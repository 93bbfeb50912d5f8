"""The check node by node: onnxruntime is given each node's inputs from the reference's run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import ModelError
from ...execution.backend import Backend, is_random
from ...execution.events import Step
from ...onnx.graph import Graph, Node
from ...reports.sets import NodeFinding
from ...tensors.agreement import Agreement, Precision, Tolerance
from ...tensors.values import Pair, Value
from ...wording import first_line
from .backend import CheckBackend
from .cures import Cure, find_cure
from .draws import bernoulli_for_draw, dropout_for_draw
from .half_sums import HalfSums
from .pairs import judge_pair, output_pairs
from .results import NodeCheck
from .rounding import is_rounding

# One node rounds once, so it gets less room than a whole model of narrow floats.
_NARROW_SHARE = 0.5
_NOTHING = Agreement(None, None)
_FOR_DRAW = {"Bernoulli": bernoulli_for_draw, "Dropout": dropout_for_draw}


@dataclass(frozen=True, slots=True)
class Evidence:
    """A divergent node with its inputs, and what the reference makes of them."""

    node: Node
    inputs: Sequence[Value]
    expected: Sequence[Value]


class NodeJudge:
    """Watches a reference run, and gives each node's inputs to onnxruntime too."""

    def __init__(self, backend: CheckBackend, half_sums: HalfSums, tolerance: float | None) -> None:
        self.checks: dict[str, NodeCheck] = {}
        self.divergences: list[NodeFinding] = []
        self.evidence: Evidence | None = None
        self.cures: dict[Cure, Node] = {}  # each with the first node that it mends
        self.half_sums = half_sums
        self._backend = backend
        self._tolerance = tolerance
        self._executions: Counter[str] = Counter()
        self._graphs: set[Graph] = set()
        self._read: set[str] = set()

    def enter(self, graph: Graph) -> None:
        """Learn which tensors a graph reads, before it runs."""
        if graph not in self._graphs:
            self._graphs.add(graph)
            self._read.update(graph.outputs, *(node.reads for node in graph.nodes))

    def watch(self, step: Step) -> None:
        """Compare both executors on one step, and keep the node's most telling result."""
        node = step.node
        execution = self._executions[node.key]
        self._executions[node.key] += 1
        known = self.checks.get(node.key)
        if node.is_constant or node.key in self._backend.unchecked or (known and known.reason):
            return
        inputs = [held.value for held in step.inputs]
        expected = [held.value for held in step.outputs]
        tolerance = self._tolerance_for([*inputs, *expected])
        try:
            agreement = self._judge(node, inputs, expected, tolerance)
        except ModelError as error:
            reason = f"onnxruntime cannot run it by itself: {first_line(error)}"
            self._backend.give_up(node, reason)
            return
        compared = agreement is not _NOTHING
        check = NodeCheck(
            address=step.place.locate(node.address, execution),
            relative_error=agreement.relative_error if compared else 0.0,
            max_abs_error=agreement.max_abs_error if compared else 0.0,
            tolerance=tolerance.relative,
            reason=agreement.reason and agreement.reason + _where(step),
        )
        if known is None or check.reason or check.relative_error > known.relative_error:
            self.checks[node.key] = check
        if check.reason:
            self.divergences.append(NodeFinding(check.address, check.reason))
            self.evidence = self.evidence or Evidence(node, inputs, expected)
            self._try_cures(node, inputs, expected, tolerance, agreement)

    def _try_cures(
        self,
        node: Node,
        inputs: Sequence[Value],
        expected: Sequence[Value],
        tolerance: Tolerance,
        gap: Agreement,
    ) -> None:
        def measure(cured: Backend) -> Agreement:
            pairs = output_pairs(node, cured.run(node, inputs), expected)
            return max((judge_pair(pair, tolerance) for _, pair in pairs), key=Agreement.badness)

        is_new = not any(cure.applies(node) for cure in self.cures)
        if is_new and (cure := find_cure([node], self._backend.tested, gap, measure)):
            self.cures[cure] = node

    def _tolerance_for(self, values: Sequence[Value]) -> Tolerance:
        precision = max(map(Precision.of, values), default=Precision.FULL)
        tolerance = Tolerance.for_precision(precision, self._tolerance)
        if precision is Precision.FULL or self._tolerance is not None:
            return tolerance
        return replace(tolerance, relative=tolerance.relative * _NARROW_SHARE)

    def _judge(
        self, node: Node, inputs: Sequence[Value], expected: Sequence[Value], tolerance: Tolerance
    ) -> Agreement:
        reference = self._backend.reference
        if is_random(node, inputs):
            return self._judge_draw(node, inputs, expected, tolerance)
        found = []
        for index, pair in output_pairs(node, self._backend.tested.run(node, inputs), expected):
            # A by-product that nothing reads, such as Dropout's mask, may be left unspecified.
            if index and node.outputs[index] not in self._read:
                continue
            agreement = judge_pair(pair, tolerance)
            if not agreement.agrees and is_rounding(node, inputs, index, agreement, reference):
                agreement = replace(agreement, reason=None)
            if self._tolerance is None:
                agreement = self._allowing_half_sums(node, inputs, pair, agreement)
            found.append(agreement)
        return max(found, key=Agreement.badness, default=_NOTHING)

    def _allowing_half_sums(
        self, node: Node, inputs: Sequence[Value], pair: Pair, strict: Agreement
    ) -> Agreement:
        wider = None if strict.agrees else self.half_sums.allowance(node, inputs, pair.reference)
        excused = wider is not None and judge_pair(pair, wider).agrees
        if excused or strict.agrees:
            self.half_sums.record(node, pair.reference, strict.relative_error, excused=excused)
        return replace(strict, reason=None) if excused else strict

    def _judge_draw(
        self, node: Node, inputs: Sequence[Value], drawn: Sequence[Value], tolerance: Tolerance
    ) -> Agreement:
        """The run holds onnxruntime's draw: only what chance does not decide can be in doubt."""
        pairs = output_pairs(node, drawn, self._backend.reference.run(node, inputs))
        found = [judge_pair(_blanked(pair), tolerance) for _, pair in pairs]
        if node.op_type in _FOR_DRAW and all(agreement.agrees for agreement in found):
            required = output_pairs(node, drawn, [_FOR_DRAW[node.op_type](inputs, drawn)])
            found += [judge_pair(pair, tolerance) for _, pair in required]
        return max(found, key=Agreement.badness, default=_NOTHING)


def _blanked(pair: Pair) -> Pair:
    return Pair(pair.name, *(None if side is None else np.zeros_like(side) for side in pair[1:]))


def _where(step: Step) -> str:
    within, iteration = step.place.within, step.place.iteration
    if not within:
        return ""
    return f", in {within[-1].address.label}" + (
        "" if iteration is None else f" at iteration {iteration}"
    )
