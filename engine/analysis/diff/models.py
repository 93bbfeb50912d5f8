"""The steps of a diff of two models: weights, strict runs side by side, and then suspects."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ...execution import activity
from ...execution.lineage import ANCESTRY
from ...execution.prepared import on_inputs
from ...reports.sets import worst_of
from ...tensors.agreement import Tolerance
from ...wording import counted, figure
from ..pairing.distance import tensor_diff
from ..pairing.hybrid import Setup
from ..pairing.local import local_errors
from ..pairing.pair import Feeds, ModelPair
from ..pairing.ranking import allowed_runs, is_cheap, measure_effects
from ..pairing.side_by_side import SideBySide, run_side_by_side
from ..pairing.tensor_diff import Role, TensorDiff
from .pictures import pictures
from .results import SetDiff, Skipped
from .suspects import name_suspects


def diff_models(pair: ModelPair, tolerance: float | None) -> tuple[SetDiff, ...]:
    """Compare two models on each input set, and rank the suspects of the worst if it differs.

    Where that costs little, every set gets its suspects.
    """
    sets = pair.job.sets
    feeds = [pair.feeds(one.values) for one in sets]  # so that a bad set is refused at once
    with activity.stage("comparison of the weights"):
        weights = list(_weights(pair))
    results: list[SetDiff] = []
    unexplained: tuple[int, SideBySide] | None = None  # the worst set so far
    for one, fed in zip(sets, feeds, strict=True):
        with activity.stage("strict run of both models"):
            runs = run_side_by_side(pair, fed)
        result = _compared(pair, runs, weights, tolerance)
        can_explain = not result.failures and any(row.distance for row in result.tensors)
        is_explained = can_explain and is_cheap(runs.a.work * len(sets))
        if is_explained:
            result = _explained(result, pair, fed, runs, len(sets))
        stops = (*map(one.with_advice, result.failures[:1]), *result.failures[1:])
        result = replace(result, failures=(*stops, *_broken_declarations(runs)))
        warnings = (*result.warnings, *_cautions(result), *_not_run(runs))
        results.append(on_inputs(one, replace(result, warnings=warnings)))
        if worst_of(results) is results[-1]:
            is_wanted = can_explain and result.differing and not is_explained
            unexplained = (len(results) - 1, runs) if is_wanted else None
    if unexplained is not None:
        index, runs = unexplained
        results[index] = _explained(results[index], pair, feeds[index], runs, 1)
    return tuple(results)


def _weights(pair: ModelPair) -> Iterator[TensorDiff]:
    for name in pair.weight_links:
        if name not in pair.boundary.outputs:
            ours, theirs = pair.weights(name)
            yield tensor_diff(name, Role.WEIGHT, theirs, ours)


def _compared(
    pair: ModelPair, runs: SideBySide, weights: list[TensorDiff], tolerance: float | None
) -> SetDiff:
    outputs = pair.boundary.outputs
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
    result = SetDiff(
        tensors=tuple(tensors),
        only_a=tuple(name for name in pair.a.graph.outputs if name not in outputs),
        only_b=tuple(name for name in pair.b.graph.outputs if name not in outputs.values()),
        skipped=tuple(skipped),
        failures=tuple(failures),
    )
    if not result.judged:
        return result
    worst = result.judged[0].name
    shown = pictures(worst, runs.b.outputs[outputs[worst]].value, runs.a.outputs[worst].value)
    return replace(result, pictures=shown)


def _explained(
    result: SetDiff, pair: ModelPair, feeds: Feeds, runs: SideBySide, sets: int
) -> SetDiff:
    """The result with its suspects, and without the tensors that only share a name."""
    setup = Setup(pair, feeds, runs.b.dtypes)
    with activity.stage("comparison of each node"):
        local = local_errors(setup, runs.cuts(pair))
    differs = bool(result.differing)
    effects = measure_effects(
        setup,
        local.errors,
        {name: held.value for name, held in runs.a.outputs.items()},
        runs=allowed_runs(runs.a.work * sets, agrees=not differs),
        search=differs,
    )
    weight_errors = {row.name: row.distance for row in result.tensors if row.role is Role.WEIGHT}
    unlike = runs.too_wide | {name for name, row in runs.tensors.items() if not row.comparable}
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
        result,
        tensors=tuple(row for row in result.tensors if row.name not in local.reused),
        suspects=name_suspects(pair, effects.alone, local.errors, weight_errors, unlike),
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
