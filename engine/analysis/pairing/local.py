"""Each region's own error: what B's nodes make of A's inputs.

This also finds names that B uses for something else. A converter that folds a scale into a
weight may keep a tensor's name and make up for the change later.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...errors import ModelError
from ...tensors.values import Value
from .distance import distance
from .hybrid import Pause, PausingRun, Setup
from .regions import Region, cut_regions, weight_size

# An error this large is no float16 rounding, so it is followed to the tensor's readers.
_LARGE_ERROR = 5e-3
_LARGE_WHEN_QUANTISED = 0.25
# If B's readers shrink the error this many times more than A's do, B changed the tensor on purpose.
_MADE_UP_FOR = 8


@dataclass(slots=True)
class LocalErrors:
    """What B's regions make of A's inputs."""

    errors: dict[Region, float] = field(default_factory=dict)  # of the regions that differ
    failures: dict[Region, str] = field(default_factory=dict)  # of those that B cannot compute
    regions: Sequence[Region] = ()  # all of them
    reused: set[str] = field(default_factory=set)  # tensors that mean something else in B


@dataclass(frozen=True, slots=True)
class _LargeError:
    """B's value for a tensor that is far off, and the tensors through which the error came."""

    value: Value
    path: frozenset[str]


def local_errors(setup: Setup, shared: Collection[str]) -> LocalErrors:
    """Measure the own error of each region, with the graphs cut at the `shared` tensors.

    A tensor that turns out to mean something else in B is no cut, so the measurement is repeated.
    """
    reused: set[str] = set()
    while True:
        found = _measure(setup, cut_regions(setup.pair, set(shared) - reused))
        if found.reused <= reused:
            found.reused = reused
            return found
        reused |= found.reused


def _measure(setup: Setup, regions: list[Region]) -> LocalErrors:
    found = LocalErrors(regions=regions)
    large: dict[str, _LargeError] = {}
    last_readers = {name: region for region in regions for name in region.needs}
    for pause in PausingRun(setup, regions):
        region = pause.region
        for name in pause.outputs:
            large.pop(name, None)
        try:
            theirs = pause.as_in_b()
        except ModelError as error:
            found.failures[region] = str(error)
            continue
        errors = {name: distance(theirs[name], ours) for name, ours in pause.outputs.items()}
        if worst := max(errors.values()):
            found.errors[region] = max(worst, found.errors.get(region, 0.0))
        own = {
            name: _LargeError(theirs[name], frozenset([name]))
            for name, error in errors.items()
            if error > (_LARGE_WHEN_QUANTISED if region.is_quantised else _LARGE_ERROR)
        }
        inherited = {name: large[name] for name in region.needs if name in large}
        settled = _follow(setup, pause, inherited, worst, found.reused) if inherited else None
        fresh = own if settled is None else settled
        large |= {name: error for name, error in fresh.items() if name in last_readers}
        for name in inherited:
            if last_readers[name] is region and not setup.pair.a.loop_depth(region.last):
                del large[name]
    found.reused -= set(setup.pair.a.graph.outputs)
    return found


def _follow(
    setup: Setup,
    pause: Pause,
    inherited: dict[str, _LargeError],
    own_error: float,
    reused: set[str],
) -> dict[str, _LargeError] | None:
    """Test whether B makes up for a large error in a region's inputs.

    Both sides are given B's values. If only B's nodes then come back to A's result, the tensors on
    the error's path are added to `reused`. Returns the large errors to follow from here, or None to
    follow the region's own.
    """
    changed = {name: error.value for name, error in inherited.items()}
    path = frozenset().union(*(error.path for error in inherited.values()))
    try:
        ours, theirs = pause.as_in_a(changed), pause.as_in_b(changed)
    except ModelError:
        return None
    our_error, their_error = (
        max(distance(side[name], value) for name, value in pause.outputs.items())
        for side in (ours, theirs)
    )
    if our_error <= max(_LARGE_ERROR, own_error / _MADE_UP_FOR):
        return None
    if their_error * _MADE_UP_FOR < our_error:
        reused |= path
        return {}
    # A scale can be carried through pooling and activations, as far as the next weight.
    if not any(weight_size(setup.pair.a, node) for node in pause.region.members):
        return {name: _LargeError(value, path | {name}) for name, value in theirs.items()}
    return None
