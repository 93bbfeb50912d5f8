"""The steps of `fix --quantised`: measure, choose, splice, verify, and only then write."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ....errors import ModelError, UsageError
from ....execution import activity
from ....execution.prepared import on_inputs
from ....onnx.graph import Node
from ....quantities import as_tolerance
from ....tensors.agreement import Precision
from ....tensors.values import Value
from ....wording import counted, figure
from ...pairing.pair import ModelPair, load_pair
from ...pairing.quantised import is_quantised
from ..acceptance import pass_checker
from ..calibration import Calibration
from ..command import FixCommand
from ..output import Destination, Draft, model_files, model_size, weight_bytes
from ..report import FixReport
from ..results import KeptName, SetVerification
from ..verification import Baseline, Outcome, Unfixable, Verifier
from .search import Choice, RepairSearch

_REQUANTISED = (
    "fewer layers passed a strict run but not a plain one: onnxruntime's optimiser can quantise "
    "a float layer again, if it lies between quantised ones"
)
_NO_SMALLER = "the new model is no smaller than the float one"


class _PlainRunFails(Unfixable):
    """The new model passes its strict runs, and not its plain ones."""


def repair(command: FixCommand) -> FixReport:
    """Make the mixed model. A failure to find one is a verdict, not an error."""
    assert command.quantised is not None
    tolerance, pair = as_tolerance(command.tolerance), load_pair(command.job, command.quantised)
    job, quantised = pair.job, pair.b.model
    if not pair.can_be_repaired:
        swapped = any(map(is_quantised, pair.a.positions))
        hint = "name the float model first" if swapped else "it takes a quantised copy of the model"
        raise UsageError(f"--quantised: {quantised.label} has no quantised node: {hint}")
    files = [*model_files(job.model), *model_files(quantised)]
    output = None if command.output is None else Path(command.output)
    destination = Destination(output, command.force, [*files, *job.input_files])
    destination.check(weight_bytes(quantised))
    verifier = Verifier(job, tolerance, Precision.FULL)
    report = FixReport(
        tolerance=tolerance,
        margin=command.margin,
        quantised=quantised.label,
        generated_inputs=tuple(dict.fromkeys(name for s in job.sets for name in s.generated)),
        provenance=job.provenance(files),
    )
    notes = list(pair.boundary.warnings)
    try:
        in_a = _baselines(pair, verifier)
        baselines = [_as_for_b(pair, baseline) for baseline in in_a]
        search = RepairSearch(pair, verifier, baselines)
        with activity.stage("strict run of the quantised model"):
            before = verifier.verify_each(quantised, baselines)
        report = replace(report, error_before=max(one.relative_error for one in before))
        if not any(one.problem for one in before):  # then its plain runs may be the trouble
            with suppress(ModelError), activity.stage("plain run of the quantised model"):
                both = [*before, *verifier.verify_plainly(quantised, baselines)]
                report = replace(report, error_before=max(one.relative_error for one in both))
        ranked = sorted(zip(before, in_a, strict=True), key=lambda entry: -entry[0].excess)
        worst = [one.steps[outcome.step].inputs.values for outcome, one in ranked]

        def so_far() -> FixReport:
            harmful = Choice(region for region in search.costs if search.effects.get(region))
            return replace(report, kept=tuple(_kept(pair, search, harmful)))

        choice, draft, outcomes, flaws = _first_accepted(
            pair, search, verifier, destination, before, worst, partial(activity.checkpoint, so_far)
        )
    except Unfixable as failure:
        report = replace(report, failure=str(failure), failed_step=failure.step)
    else:
        notes += [*flaws, *_about_result(pair, choice, len(baselines))]
        notes += [_REQUANTISED] * search.checks_plainly
        float_size = model_size(job.model)
        notes += [_NO_SMALLER] * (draft.size >= float_size)
        report = replace(
            report,
            kept=tuple(_kept(pair, search, choice)),
            converted=sum(len(r.members) for r in search.costs if r not in choice),
            sets=tuple(outcome.result for outcome in outcomes),
            output=destination.path,
            sizes=(float_size, draft.size),
            content=draft.source if output is None and isinstance(draft.source, bytes) else None,
        )
    untried = [on_inputs(one, SetVerification(relative_error=0, problem=None)) for one in job.sets]
    return replace(
        report,
        cpu_nodes=job.cpu_nodes,
        warnings=job.warnings([*notes, *verifier.backend.notes], untried),
        provenance=job.provenance(files),
    )


def _baselines(pair: ModelPair, verifier: Verifier) -> list[Baseline]:
    """A's outputs on each set."""
    judged = filter(pair.job.roles.is_judged, pair.a.graph.outputs)
    if lone := [name for name in judged if name not in pair.boundary.outputs]:
        raise Unfixable(f"{pair.b.model.label} has no output {lone[0]!r}, so it is no copy")
    with activity.stage("float run"):
        return [
            verifier.calibrate(pair.a.model, one, Calibration(lambda node: node.key))
            for one in pair.job.sets
        ]


def _as_for_b(pair: ModelPair, baseline: Baseline) -> Baseline:
    """A baseline with both inputs and outputs under B's names."""
    return replace(
        baseline,
        inputs=replace(baseline.inputs, values=dict(pair.feeds(baseline.inputs.values).b)),
        outputs={pair.boundary.outputs[name]: x for name, x in baseline.outputs.items()},
        roles=pair.roles_in_b,
        later=baseline.later and tuple(_as_for_b(pair, step) for step in baseline.later),
    )


def _first_accepted(
    pair: ModelPair,
    search: RepairSearch,
    verifier: Verifier,
    destination: Destination,
    before: Sequence[Outcome],
    worst: Sequence[Mapping[str, Value]],
    on_progress: Callable[[], None],
) -> tuple[Choice, Draft, list[Outcome], list[str]]:
    """Search by strict runs. Only if plain runs then fail is each choice given those too."""
    baselines = [outcome.baseline for outcome in before]
    on_progress()
    while True:
        if not search.costs and (search.checks_plainly or any(one.problem for one in before)):
            search.measure(worst)
            on_progress()
        choice = search.smallest()
        model = search.model(choice)
        with activity.stage("strict run of the new model"):
            outcomes = verifier.verify_each(model, baselines)
        _require(outcomes, "with every layer that can be in float", Unfixable)
        if choice and not any(map(is_quantised, (n for g in model.graph.walk() for n in g.nodes))):
            where = "plain runs" if search.checks_plainly else "these inputs"
            raise Unfixable(f"only the all-float model meets the tolerance on {where}: raise it")
        try:
            with activity.stage("check of the new model"), destination.drafting(model) as draft:
                flaws = pass_checker(draft, pair.b.model)
                try:
                    plain = verifier.verify_plainly(draft.source, baselines)
                except ModelError as error:
                    raise Unfixable(f"the new model passes a strict run, but {error}") from error
                _require(plain, "in a plain run", _PlainRunFails)
                activity.checkpoint(lambda: None)  # the model is about to be written
        except _PlainRunFails:
            if search.checks_plainly:
                raise
            search.checks_plainly = True
        else:
            both = zip(outcomes, plain, strict=True)
            return choice, draft, [max(two, key=lambda o: o.relative_error) for two in both], flaws


def _require(outcomes: Sequence[Outcome], where: str, failure: type[Unfixable]) -> None:
    if failing := [outcome for outcome in outcomes if outcome.problem]:
        worst = max(failing, key=lambda outcome: outcome.excess)
        label = worst.baseline.inputs.label
        raise failure(
            f"no mix that was tried meets the tolerance; {where}, on {label}, {worst.problem}",
            step=None if worst.baseline.later is None else worst.step,
        )


def _kept(pair: ModelPair, search: RepairSearch, choice: Choice) -> Iterator[KeptName]:
    reasons: dict[Node, tuple[str, float]] = {}
    for region in sorted(choice, key=lambda one: search.effects.get(one, 0.0)):
        effect = search.effects.get(region, 0.0)
        reason = f"quantised alone, its layer moves the outputs by {figure(effect, 2)}"
        reason = reason if effect > 1e-6 else "it would quantise a float layer's result again"
        reasons |= dict.fromkeys(region.members, (reason, effect))
    for node in sorted(reasons, key=lambda node: pair.a.positions[node].index):
        yield KeptName.of(_name_for_quantiser(pair, node), node.address, *reasons[node])


def _name_for_quantiser(pair: ModelPair, node: Node) -> str:
    """`quantize_dynamic` turns a Gemm into a MatMul, renamed, before it reads its list."""
    renamed = f"{node.proto.name}_MatMul"
    if node.op_type == "Gemm" and any(n.proto.name.startswith(renamed) for n in pair.b.positions):
        return renamed
    return node.address.name


def _about_result(pair: ModelPair, choice: Choice, sets: int) -> Iterator[str]:
    if not choice:
        yield f"{pair.b.model.label} meets the tolerance as it is, so nothing was put back"
    elif sets < 3:
        yield f"the choice rests on {counted(sets, 'input set')}, and others may need more layers"
    if unnamed := [node for region in choice for node in region.members if not node.proto.name]:
        yield (
            f"onnxruntime's nodes_to_exclude cannot take {counted(len(unnamed), 'kept node')} "
            "without a name; such a node is listed under its output's"
        )
