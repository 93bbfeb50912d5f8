"""Measuring each region's effect on the outputs, which takes a run of A's remaining nodes."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...execution import activity
from .distance import distance
from .hybrid import ResumePoint, Setup, Values, hybrid_run, resume_points
from .regions import Region

# Work is counted, not timed, so that a report is the same on every machine. A unit is one node,
# or about as many values as can be computed in the time that calling a node takes.
VALUES_PER_UNIT = 10_000
_WORK = 300_000
# A large model may take ten times that, to have a fair number of runs; a huge one gets a few.
_FAIR_RUNS, _FEWEST_RUNS = 48, 8
# When the outputs agree nobody is waiting for a culprit, so a share of the effort will do.
_SHARE_IF_AGREEING = 4
# A group is split for as long as it might hide one of this many worst suspects.
_TOP_SUSPECTS = 3


@dataclass(frozen=True, slots=True)
class Effects:
    """How much the outputs change when regions are computed B's way."""

    alone: dict[Region, float]
    grouped: int = 0  # how many regions were only measured together with others
    worst_group: float = 0.0


def allowed_runs(work: float, *, sets: int, agrees: bool) -> int:
    """How many regions may be measured one by one, if one run of A takes `work`."""
    affordable = _WORK / max(work * sets, 1)
    runs = int(max(affordable, min(10 * affordable, _FAIR_RUNS), _FEWEST_RUNS))
    return runs // _SHARE_IF_AGREEING if agrees else runs


def measure_effects(
    setup: Setup,
    local: Mapping[Region, float],
    outputs: Values,
    *,
    runs: int,
    search: bool,
) -> Effects:
    """Measure the regions' effects on the outputs, in about `runs` hybrid runs.

    Those with the largest errors of their own are measured alone, and the rest in groups. A small
    error can have a large effect, so `search` keeps halving the worst group.
    """
    ranked = sorted(local, key=lambda region: (not region.last.subgraphs, -local[region]))
    chosen = ranked if len(ranked) <= runs else ranked[: runs * 3 // 4]
    alone: dict[Region, float] = {}
    for region, start in resume_points(setup, chosen):
        with activity.stage(f"test of suspect {len(alone) + 1} of {len(chosen)}"):
            alone[region] = _effect(setup, [region], outputs, start)
    groups: list[tuple[float, int, list[Region]]] = []  # a heap, worst first

    def measure_together(regions: list[Region]) -> None:
        with activity.stage(f"test of {len(regions):,} more suspects together"):
            effect = _effect(setup, regions, outputs)
        if len(regions) == 1:
            alone[regions[0]] = effect
        else:
            heapq.heappush(
                groups, (-effect, setup.pair.a.positions[regions[0].last].index, regions)
            )

    if rest := [region for region in local if region not in alone]:
        measure_together(rest)
    for _ in range(len(rest).bit_length() if search else 0):
        if not groups or -groups[0][0] <= min(heapq.nlargest(_TOP_SUSPECTS, alone.values())):
            break
        worst = heapq.heappop(groups)[2]
        measure_together(worst[: len(worst) // 2])
        measure_together(worst[len(worst) // 2 :])
    return Effects(alone, len(local) - len(alone), -groups[0][0] if groups else 0.0)


def _effect(
    setup: Setup,
    regions: Sequence[Region],
    outputs: Values,
    start: ResumePoint | None = None,
) -> float:
    changed = hybrid_run(setup, regions, start)
    if changed is None:
        return math.inf
    return max(distance(changed[name], value) for name, value in outputs.items())
