"""Measuring each region's effect on the outputs, which takes a run of A's remaining nodes."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...execution import activity
from ...tensors.lost_slices import lost_slice
from ...tensors.values import paired_leaves
from .distance import distance
from .hybrid import ResumePoint, Setup, Values, hybrid_run, resume_points
from .regions import Region
from .settled import settle

# Work is counted, not timed, so that a report is the same on every machine. A unit is one node,
# or about as many values as can be computed in the time that calling a node takes.
VALUES_PER_UNIT = 10_000
_WORK = 120_000
_CHEAP_RUNS = 100
# A large model may take ten times that, to have a fair number of runs; a huge one gets a few.
_FAIR_RUNS, _FEWEST_RUNS = 32, 8
# When the outputs agree nobody is waiting for a culprit, so a share of the effort will do.
_SHARE_IF_AGREEING = 4
# A group is split for as long as it might hide one of this many worst suspects.
_TOP_SUSPECTS = 3


class Group(NamedTuple):
    """Regions that were measured only together."""

    effect: float
    regions: list[Region]


_BY_EFFECT = attrgetter("effect")


@dataclass(frozen=True, slots=True)
class Effects:
    """How much the outputs change when regions are computed B's way."""

    alone: dict[Region, float]
    groups: Sequence[Group]


def allowed_runs(work: float, *, agrees: bool = False) -> int:
    """How many regions may be measured one by one, if one run of A takes `work`."""
    affordable = _WORK / max(work, 1)
    runs = int(max(affordable, min(10 * affordable, _FAIR_RUNS), _FEWEST_RUNS))
    return runs // _SHARE_IF_AGREEING if agrees else runs


def is_cheap(work: float) -> bool:
    """Whether suspects may be ranked though nobody is waiting for them."""
    return work * _CHEAP_RUNS <= _WORK


def measure_effects(
    setup: Setup,
    local: Mapping[Region, float],
    outputs: Values,
    *,
    runs: int,
    search: bool,
    on_effect: Callable[[Mapping[Region, float]], None] = lambda _: None,
) -> Effects:
    """Measure the regions' effects on the outputs, in about `runs` hybrid runs.

    Those with the largest errors of their own are measured alone, and the rest in groups. A small
    error can have a large effect, so `search` keeps halving the worst group.
    """
    pair = setup.pair
    setup = replace(setup, settled=settle(pair.a, setup.feeds.a, pair.fresh_backend(), local))
    ranked = sorted(local, key=lambda region: (not region.last.subgraphs, -local[region]))
    chosen = ranked if len(ranked) <= runs else ranked[: runs * 2 // 3]
    alone: dict[Region, float] = {}
    for region, start in resume_points(setup, chosen):
        with activity.stage(f"test of suspect {len(alone) + 1} of {len(chosen)}"):
            alone[region] = _effect(setup, [region], outputs, start)
        on_effect(alone)
    groups: list[Group] = []

    def measure_together(regions: list[Region]) -> Group:
        with activity.stage(f"test of {len(regions):,} more suspects together"):
            group = Group(_effect(setup, regions, outputs), regions)
        if len(regions) == 1:
            alone[regions[0]] = group.effect
        else:
            groups.append(group)
        return group

    if rest := [region for region in local if region not in alone]:
        measure_together(rest)
    worst = None
    for _ in range(len(rest).bit_length() if search else 0):
        # Follow one group down to a single region, before any other is opened.
        if worst not in groups:
            worst = max(groups, key=_BY_EFFECT, default=None)
        if worst is None or worst.effect <= min(heapq.nlargest(_TOP_SUSPECTS, alone.values())):
            break
        groups.remove(worst)
        middle = len(worst.regions) // 2
        halves = map(measure_together, (worst.regions[:middle], worst.regions[middle:]))
        worst = max(halves, key=_BY_EFFECT)
    return Effects(alone, groups)


def _effect(
    setup: Setup,
    regions: Sequence[Region],
    outputs: Values,
    start: ResumePoint | None = None,
) -> float:
    changed = hybrid_run(setup, regions, start)
    if changed is None:
        return math.inf
    pairs = [pair for name in outputs for pair in paired_leaves(name, changed[name], outputs[name])]
    # A lost channel is wholly wrong, however small it is.
    is_lost = any(b is not None and a is not None and lost_slice(b, a) for _, b, a in pairs)
    distances = [distance(changed[name], x) for name, x in outputs.items()]
    for name, places in setup.lost.items():
        b, a = np.asarray(changed[name]), np.asarray(outputs[name])
        distances += [distance(b[places], a[places])] if b.shape == a.shape == places.shape else []
    return max(float(is_lost), *distances)
