"""Why outputs differ, beyond what the check of each node shows.

Three steps lead from the reference to the plain run: to onnxruntime's kernels, to one session for
the whole graph, and to its optimised form. Each is measured by itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ...errors import ModelError
from ...execution.backend import Backend
from ...execution.events import Returned, Step
from ...execution.stepper import Stepper
from ...models.providers import Optimisation
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...reports.sets import NodeFinding
from ...tensors.agreement import Agreement, Precision
from ...tensors.values import Value, count_bad, paired_leaves
from ...wording import counted, some
from .backend import CheckBackend
from .difference import Difference, by_how_much
from .fusions import Parts, distance, find_fusions, steps_apart
from .magnified import Mending, find_magnified
from .narrowing import needed
from .nodes import Evidence
from .optimisers import find_optimisers
from .pairs import is_mended, judge_all, judge_pair
from .results import DifferenceCause, Fusion, OptimiserFault
from .text import optimiser_lines

Explanation: TypeAlias = dict[DifferenceCause, list[str]]


@dataclass(slots=True)
class Diagnosis:
    """All that is known of why two runs differ. The search fills it in."""

    divergences: list[NodeFinding]
    evidence: Evidence | None
    causes: Explanation = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)  # beside those of the causes
    overflow: Node | None = None  # the first that the plain run hides
    makes_bad: bool = False  # whether what leads is shown to be why outputs hold NaN or Inf
    optimiser: OptimiserFault | None = None


def explain(difference: Difference, found: Diagnosis) -> None:
    """Add the causes of a difference to what the check of each node has found."""
    (_beside_divergences if found.divergences else _without_divergences)(difference, found)


def _beside_divergences(difference: Difference, found: Diagnosis) -> None:
    """A node that diverges a little must not take the blame for a worse fault."""
    total = difference.gap(difference.plain, difference.expected)
    divergent = {one.name for one in found.divergences}
    left = Mending(difference, divergent).gap()
    found.makes_bad = _lead_with_bad(difference, found)
    if not left.agrees:
        leads = not found.makes_bad and (_adds_bad(left) or not is_mended(total, left))
        _blame_magnified(difference, found, left, leads=leads)
    if difference.optimised:
        whole = difference.executor.open(difference.model, optimise=False)(difference.values)
        if is_mended(total, difference.gap(whole, difference.expected)):
            _blame_optimiser(difference, found, whole)


def _adds_bad(gap: Agreement) -> bool:
    return bool(gap.comparison and gap.comparison.mismatched and not gap.comparison.exact)


def _lead_with_bad(difference: Difference, found: Diagnosis) -> bool:
    """Put first the divergent nodes, if any, that make NaN or Inf of the outputs."""

    def count(outputs: Mapping[str, Value]) -> int:
        return count_bad(outputs[name] for name in difference.tolerances).total_issues

    def suffices(names: frozenset[str]) -> bool:
        return count(Mending(difference, names).outputs()) <= count(difference.expected)

    if count(difference.plain) <= count(difference.expected) or suffices(frozenset()):
        return False
    names = needed(list(dict.fromkeys(one.name for one in found.divergences)), suffices) or []
    found.divergences.sort(key=lambda one: one.name not in names)
    return bool(names)


def _without_divergences(difference: Difference, diagnosis: Diagnosis) -> None:
    model, values, executor = difference.model, difference.values, difference.executor
    stepper = Stepper(model, values, executor.backend())
    overflows = _overflows(stepper)
    strict = stepper.values
    whole = difference.plain
    if difference.optimised:
        whole = executor.open(model, optimise=False)(values)
    kernels, session, _ = gaps = (
        difference.gap(strict, difference.expected),
        difference.gap(whole, strict),
        difference.gap(difference.plain, whole),
    )
    # Three gaps within the tolerance may add up past it; the widest then takes the blame.
    widest = max(gaps, key=Agreement.badness)
    by_kernels, by_session, by_optimiser = (gap is widest or not gap.agrees for gap in gaps)
    if not kernels.agrees and _blame_magnified(difference, diagnosis, kernels, leads=True):
        # Each form of the kernel is wrong in its own way, so the other two gaps say nothing.
        if not is_mended(kernels, difference.gap(whole, difference.expected)):
            return
        by_kernels = False
    found = diagnosis.causes
    if by_session and difference.precision is not Precision.FULL:
        found[DifferenceCause[difference.precision.name]] = list(
            _wider_arithmetic(difference, session, overflows)
        )
    elif by_session and not by_kernels:  # where rounding is amplified, any two runs differ
        found[DifferenceCause.WHOLE_GRAPH] = [
            "onnxruntime gives other outputs for the whole graph than node by node, even without "
            f"optimisation: they differ {by_how_much(session)}. It rounds otherwise where "
            "weights are constants, and runs Loop, If and Scan by itself."
        ]
    if by_optimiser:
        _blame_optimiser(difference, diagnosis, whole)
    if by_kernels:
        found |= _drift(difference, kernels)
    if overflows and any(cause.is_wider_arithmetic for cause in found):
        diagnosis.overflow = overflows[0]


def _blame_magnified(
    difference: Difference, found: Diagnosis, gap: Agreement, *, leads: bool
) -> bool:
    divergent = {one.name for one in found.divergences}
    magnified = find_magnified(difference, divergent, gap)
    if not magnified:
        return False
    findings = [finding for finding, _ in magnified]
    found.divergences = findings + found.divergences if leads else found.divergences + findings
    found.evidence = magnified[0][1] if leads else found.evidence
    found.makes_bad |= leads and _adds_bad(gap)
    later = _first_drift(difference, Mending(difference, divergent))
    found.lines.append(
        f"The kernel of {findings[0].address} is at fault, not the model: its smallest results are "
        f"wrong, though their dtype has room for them, and {later or 'a later node'} magnifies "
        "that. With the reference's values in those places, the error goes."
    )
    return True


def _blame_optimiser(difference: Difference, found: Diagnosis, whole: Mapping[str, Value]) -> None:
    """`whole` holds the outputs without optimisation."""
    judged = judge_all(difference.plain, whole, difference.tolerances)
    pair, gap = max(judged, key=lambda one: one[1].badness())
    steps = steps_apart(Parts(difference.model), pair.name, gap)
    found.causes[DifferenceCause.OPTIMISATION] = lines = [
        "Graph optimisation changes the numbers: with it, onnxruntime's outputs differ from "
        f"those without it {distance(pair, gap, steps)}."
    ]

    def is_sound(optimisation: Optimisation) -> bool:
        # An executor of its own, so that a trial's nodes are in no report.
        trial = replace(difference.executor).open(difference.model, optimise=optimisation)
        left = difference.gap(trial(difference.values), whole)
        return left.agrees and (not gap.agrees or left.relative_error < gap.relative_error / 2)

    if (fault := find_optimisers(is_sound)) is None:
        return
    fusions: tuple[Fusion, ...] = ()
    with suppress(ModelError):  # a provider that compiles cannot save its graph
        fusions = find_fusions(difference, fault)
    found.optimiser = replace(
        fault, relative_error=gap.relative_error, steps=steps, fusions=fusions
    )
    lines += optimiser_lines(found.optimiser)
    is_rounding = bool(fusions) and all(one.gap.agrees for one in fusions)
    found.makes_bad |= _adds_bad(difference.gap(difference.plain, whole)) and not is_rounding
    found.divergences[:0] = [
        NodeFinding(one.address, f"fused into {some(one.fused_into)}, it differs {one.distance}")
        for one in fusions
        if not one.gap.agrees
    ]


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
        f"Held in {dtype}, onnxruntime's own outputs differ {by_how_much(gap)}."
    )
    if overflows:
        more = f", as do {counted(len(overflows) - 1, 'other node')}" if overflows[1:] else ""
        yield (
            f"In true float16, {overflows[0]!r} overflows{more}; the plain run hides that. "
            "`nanscope trace` tells which overflow matters, and `nanscope fix` mends it."
        )


def _drift(difference: Difference, gap: Agreement) -> Explanation:
    node = _first_drift(difference, difference.executor.backend())
    if node is not None and node.op_type == "Loop" and not any(node.inputs[1:2]):
        line = (
            f"The two runs part at {node!r}, which has no condition input. The specification "
            "then ignores the condition that its body returns, but onnxruntime obeys it."
        )
        return {DifferenceCause.LOOP_CONDITION: [line]}
    line = (
        "The model amplifies rounding: on the same inputs each node agrees, but their small "
        f"errors grow until the outputs differ {by_how_much(gap)}."
    )
    start = [] if node is None else [f"The two runs first drift past the tolerance at {node!r}."]
    return {DifferenceCause.AMPLIFICATION: [line, *start]}


def _first_drift(difference: Difference, tested: Backend) -> Node | None:
    """The first node at which the two backends differ, each running on its own values."""
    tolerance = min(difference.tolerances.values(), key=lambda one: one.relative)
    actual, wanted = (
        _main_graph_steps(Stepper(difference.model, difference.values, backend))
        for backend in (tested, CheckBackend(difference.executor))
    )
    for step, expected in zip(actual, wanted, strict=True):
        for name, a, b in zip(step.node.outputs, step.outputs, expected.outputs, strict=False):
            pairs = paired_leaves(name, a.value, b.value)
            if name and not all(judge_pair(pair, tolerance).agrees for pair in pairs):
                return step.node
    return None


def _main_graph_steps(stepper: Stepper) -> Iterator[Step | Returned]:
    return (e for e in stepper if isinstance(e, Step | Returned) and not e.place.within)
