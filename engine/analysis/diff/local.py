"""Each region's own error: what B's nodes make of A's inputs.

This also finds names that B uses for something else. A converter that folds a scale into a
weight, or a Relu into a quantiser, may keep a tensor's name and make up for the change later.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ...errors import ModelError
from ...tensors.values import Value
from .errors import distance
from .hybrid import Tour, Trial, Visit
from .regions import Region, cut_regions, weight_size

# An error this large is no float16 rounding, so it is followed to the tensor's readers.
_DOUBTFUL = 5e-3
# If B's readers leave this many times less of it than A's do, B meant the tensor to differ.
_MADE_UP_FOR = 8


@dataclass(slots=True)
class LocalErrors:
    errors: dict[Region, float] = field(default_factory=dict)  # of the regions that differ
    failures: dict[Region, str] = field(default_factory=dict)  # of those that B cannot compute
    reused: set[str] = field(default_factory=set)  # tensors that mean something else in B


@dataclass(frozen=True, slots=True)
class _Doubt:
    """B's value for a tensor, and the tensors through which its error came."""

    value: Value
    trail: frozenset[str]


def local_errors(trial: Trial, cuts: Collection[str]) -> LocalErrors:
    reused: set[str] = set()
    while True:
        found = _measure(trial, cut_regions(trial.pair, set(cuts) - reused))
        if found.reused <= reused:
            found.reused = reused
            return found
        reused |= found.reused


def _measure(trial: Trial, regions: list[Region]) -> LocalErrors:
    found = LocalErrors()
    doubts: dict[str, _Doubt] = {}
    last_readers = {name: region for region in regions for name in region.needs}
    for visit in Tour(trial, regions):
        region = visit.region
        for name in visit.outputs:
            doubts.pop(name, None)
        try:
            theirs = visit.their_way()
        except ModelError as error:
            found.failures[region] = str(error)
            continue
        errors = {name: distance(theirs[name], ours) for name, ours in visit.outputs.items()}
        if worst := max(errors.values()):
            found.errors[region] = max(worst, found.errors.get(region, 0.0))
        own = {
            name: _Doubt(theirs[name], frozenset([name]))
            for name, error in errors.items()
            if error > _DOUBTFUL
        }
        inherited = {name: doubts[name] for name in region.needs if name in doubts}
        settled = _follow(trial, visit, inherited, worst, found.reused) if inherited else None
        fresh = own if settled is None else settled
        doubts |= {name: doubt for name, doubt in fresh.items() if name in last_readers}
        for name in inherited:
            if last_readers[name] is region and not trial.pair.a.loop_depth(region.last):
                del doubts[name]
    found.reused -= set(trial.pair.a.graph.outputs)
    return found


def _follow(
    trial: Trial, visit: Visit, inherited: dict[str, _Doubt], own_error: float, reused: set[str]
) -> dict[str, _Doubt] | None:
    """Give both sides B's doubtful inputs. Returns the doubts that replace the region's own."""
    changed = {name: doubt.value for name, doubt in inherited.items()}
    trail = frozenset().union(*(doubt.trail for doubt in inherited.values()))
    try:
        ours, theirs = visit.our_way(changed), visit.their_way(changed)
    except ModelError:
        return None
    our_error, their_error = (
        max(distance(side[name], value) for name, value in visit.outputs.items())
        for side in (ours, theirs)
    )
    if our_error <= max(_DOUBTFUL, own_error / _MADE_UP_FOR):
        return None
    if their_error * _MADE_UP_FOR < our_error:
        reused |= trail
        return {}
    # A scale can be carried through pooling and activations, as far as the next weight.
    if not any(weight_size(trial.pair.a, node) for node in visit.region.members):
        return {name: _Doubt(value, trail | {name}) for name, value in theirs.items()}
    return None
