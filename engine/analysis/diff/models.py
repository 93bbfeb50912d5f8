"""The steps of a diff of two models: weights, strict runs side by side, and then suspects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...execution import activity
from ...execution.lineage import ANCESTRY
from ...execution.prepared import on_inputs
from ...execution.steps import Checked
from ...models.inputs import InputSet
from ...reports.base import Verdict
from ...reports.steps import TopChoice
from ...tensors.agreement import Tolerance
from ...tensors.dtypes import Array
from ...tensors.samples import JointLoss, Samples, joint_losses, samples_of
from ...tensors.values import Value
from ...wording import counted, figure
from ..pairing.distance import tensor_diff
from ..pairing.hybrid import Setup
from ..pairing.local import local_errors
from ..pairing.pair import ModelPair
from ..pairing.ranking import allowed_runs, is_cheap, measure_effects
from ..pairing.regions import Region
from ..pairing.side_by_side import ModelRun, SideBySide, run_side_by_side
from ..pairing.tensor_diff import Role, TensorDiff
from .own_state import OwnState
from .pictures import pictures
from .plain_runs import PlainRuns
from .report import DiffReport
from .results import SetDiff, Skipped
from .suspects import name_suspects


class _Shown(NamedTuple):
    """What the suspects of one step are found from."""

    inputs: InputSet
    runs: SideBySide
    can_explain: bool
    lost: Mapping[str, Array] = {}  # by output, the places that all the sets together show lost


def diff_models(
    pair: ModelPair, tolerance: float | None, report: Callable[[Sequence[SetDiff]], DiffReport]
) -> Sequence[SetDiff]:
    """Compare two models on each input set, and rank the suspects of the worst if it differs.

    Where that costs little, every set gets its suspects. `report` words the results so far.
    """
    sets, state, plain = pair.job.sets, OwnState(pair), PlainRuns(pair)
    samples: list[Samples] = []
    for one in sets:  # so that a bad set is refused at once
        pair.feeds(one.values)
    with activity.stage("comparison of the weights"):
        weights = list(_weights(pair))
    if any(row.distance for row in weights):
        unrun = SetDiff(tensors=tuple(weights), failures=("time ran out in the first run",))
        early = [on_inputs(sets[0], unrun)]
        activity.checkpoint(lambda: replace(report(early), sets_left=len(sets) - 1))

    def check(inputs: InputSet) -> Checked[SetDiff, _Shown]:
        feeds = state.feeds(inputs)
        with activity.stage("strict run of both models"):
            runs = run_side_by_side(pair, feeds)
        result = _compared(pair, runs, weights, tolerance)
        has_run = not result.failures
        if has_run and pair.job.carrier:
            state.keep(feeds, _values(runs.b))
        if result.finding is Verdict.AGREES and not inputs.step:
            in_a, in_b = _values(runs.a), _values(runs.b)
            judged = pair.job.roles.judged(pair.boundary.outputs)
            ours, theirs = ({n: in_a[n] for n in judged}, {n: in_b[to] for n, to in judged.items()})
            samples.append(samples_of(theirs, ours))
            with activity.stage("plain run of both models"):
                result = replace(result, in_plain_runs=plain.disagreement(result, feeds))
        shown = _Shown(inputs, runs, has_run and any(row.distance for row in result.tensors))
        stops = (*map(inputs.with_advice, result.failures[:1]), *result.failures[1:])
        result = replace(result, failures=(*stops, *_broken_declarations(runs)))
        warnings = (*result.warnings, *_cautions(result), *_not_run(runs))
        result = on_inputs(inputs, replace(result, warnings=warnings))
        return Checked(result, _values(runs.a) if has_run else {}, shown)

    def is_explained_anyway(shown: _Shown) -> bool:
        return shown.can_explain and is_cheap(shown.runs.a.work * len(sets))

    def finish(result: SetDiff, shown: _Shown) -> SetDiff:
        return _explained(result, pair, shown, len(sets)) if is_explained_anyway(shown) else result

    results, worst = pair.job.each_set(check, report, finish=finish)
    index = results.worst_index
    if results[index].verdict is Verdict.AGREES:
        bound = max(row.tolerance or 0.0 for row in results[index].judged)
        losses = {loss.name: loss for loss in joint_losses(samples, bound)}
        results[:] = [_with_losses(result, losses) for result in results]
        worst = worst._replace(lost={name: loss.places for name, loss in losses.items()})
    is_unexplained = bool(worst.lost) or not is_explained_anyway(worst)
    if worst.can_explain and results[index].differing and is_unexplained:

        def so_far(result: SetDiff) -> DiffReport:
            return report([*results[:index], result, *results[index + 1 :]])

        results[index] = _explained(results[index], pair, worst, 1, so_far)
    return results


def _with_losses(result: SetDiff, losses: Mapping[str, JointLoss]) -> SetDiff:
    """One set's result, with the channels that all the sets together show lost."""
    rows = (
        replace(row, reason=losses[row.name].sentence, has_lost_slice=True)
        if row.decides and row.name in losses
        else row
        for row in result.tensors
    )
    return replace(result, tensors=tuple(rows))


def _values(side: ModelRun) -> dict[str, Value]:
    return {name: held.value for name, held in side.outputs.items()}


def _weights(pair: ModelPair) -> Iterator[TensorDiff]:
    for name in pair.weight_links:
        if name not in pair.boundary.outputs:
            ours, theirs = pair.weights(name)
            yield tensor_diff(name, Role.WEIGHT, theirs, ours)


def _compared(
    pair: ModelPair, runs: SideBySide, weights: list[TensorDiff], tolerance: float | None
) -> SetDiff:
    roles, paired = pair.job.roles, pair.boundary.outputs
    outputs = roles.judged(paired)
    failures = [
        f"{letter} stopped: {side.failure}"
        for letter, side in (("A", runs.a), ("B", runs.b))
        if side.failure
    ]
    rows = {name: runs.tensors[name] for name in pair.a.producers if name in runs.tensors}
    for name, other in () if failures else outputs.items():
        ours, theirs = runs.a.outputs[name], runs.b.outputs[other]
        precision = max(ANCESTRY[ours].precision, ANCESTRY[theirs].precision)
        allowed = Tolerance.for_precision(precision, tolerance)
        rows[name] = tensor_diff(name, Role.OUTPUT, theirs.value, ours.value, allowed)
    tensors, skipped = [], []
    for row in (*rows.values(), *weights):
        if row.decides or (row.comparable and row.name not in runs.retyped):
            node = pair.a.producers.get(row.name)
            tensors.append(replace(row, writer=node.address if node else None))
        elif row.name in pair.b.producers or row.name in pair.b.weights:
            reason = row.reason or f"it is {row.dtype_b} in B and {row.dtype_a} in A"
            skipped.append(Skipped(row.name, reason))
    twins = set(paired.values())
    in_b = {} if failures else {name: runs.b.outputs[to].value for name, to in outputs.items()}
    result = SetDiff(
        tensors=tuple(tensors),
        only_a=tuple(filter(roles.is_judged, (x for x in pair.a.graph.outputs if x not in paired))),
        only_b=tuple(filter(roles.is_judged, (x for x in pair.b.graph.outputs if x not in twins))),
        state=roles.state,
        top_choice=TopChoice.of(roles.logits, in_b, _values(runs.a)),
        skipped=tuple(skipped),
        failures=tuple(failures),
    )
    if not result.judged:
        return result
    worst = result.judged[0].name
    shown = pictures(worst, runs.b.outputs[outputs[worst]].value, runs.a.outputs[worst].value)
    return replace(result, pictures=shown)


def _explained(
    result: SetDiff,
    pair: ModelPair,
    shown: _Shown,
    sets: int,
    so_far: Callable[[SetDiff], DiffReport] | None = None,
) -> SetDiff:
    """The result with its suspects, and without the tensors that only share a name.

    Both sides get A's state here, or the readers of B's would be blamed for earlier steps.
    """
    runs = shown.runs
    setup = Setup(pair, pair.feeds(shown.inputs.values), runs.b.dtypes, lost=shown.lost)
    if so_far is not None:
        activity.checkpoint(lambda: so_far(replace(result, is_ranked=False)))
    with activity.stage("comparison of each node"):
        local = local_errors(setup, runs.cuts(pair))
    differs = bool(result.differing)
    weight_errors = {row.name: row.distance for row in result.tensors if row.role is Role.WEIGHT}
    unlike = runs.too_wide | {name for name, row in runs.tensors.items() if not row.comparable}

    def with_suspects(alone: Mapping[Region, float]) -> SetDiff:
        suspects = name_suspects(pair, alone, local.errors, weight_errors, unlike)
        return replace(result, suspects=suspects)

    def on_effect(alone: Mapping[Region, float]) -> None:
        if so_far is not None:
            activity.checkpoint(
                lambda: so_far(replace(with_suspects(alone), is_ranked=False)), skippable=True
            )

    effects = measure_effects(
        setup,
        local.errors,
        {name: runs.a.outputs[name].value for name in result.leading},
        runs=allowed_runs(runs.a.work * sets, agrees=not differs),
        search=differs,
        on_effect=on_effect,
    )
    warnings = []
    if grouped := sum(len(group.regions) for group in effects.groups):
        warnings.append(
            f"{counted(grouped, 'node')} with smaller errors of their own were tested in "
            f"groups, not one by one; the worst group changes the outputs by "
            f"{figure(max(group.effect for group in effects.groups))}"
        )
    if local.failures:
        region, reason = next(iter(local.failures.items()))
        warnings.append(
            f"{counted(len(local.failures), 'node')} could not be computed B's way from A's "
            "values, and may be missing from the suspects; "
            f"for {region.last.address.label}, {reason}"
        )
    reused = [
        Skipped(name, "B gives the name to another quantity, and makes up for it further on")
        for name in pair.a.producers
        if name in local.reused and name in pair.b.producers
    ]
    return replace(
        with_suspects(effects.alone),
        tensors=tuple(row for row in result.tensors if row.name not in local.reused),
        skipped=(*result.skipped, *reused),
        warnings=(*result.warnings, *warnings),
    )


def _broken_declarations(runs: SideBySide) -> Iterator[str]:
    for letter, side in (("A", runs.a), ("B", runs.b)):
        if side.declarations.first_broken:
            yield f"{letter} {side.declarations.first_broken}"


def _not_run(runs: SideBySide) -> Iterator[str]:
    in_a, in_b = ([] if side.failure else side.branches.warnings() for side in (runs.a, runs.b))
    for warning in dict.fromkeys([*in_a, *in_b]):
        where = "A" if warning not in in_b else "A and B" if warning in in_a else "B"
        yield f"in {where}, {warning}"


def _cautions(result: SetDiff) -> Iterator[str]:
    for row in result.judged:
        if row.reason is None and row.dtype_a:
            size = math.prod(row.shape)
            if not row.has_values:
                yield f"output {row.name!r} is empty in both models"
            elif row.finite < size:
                yield (
                    f"output {row.name!r} holds the same {size - row.finite:,} NaN or Inf in both "
                    "models: `nanscope trace` finds where they are born"
                )
