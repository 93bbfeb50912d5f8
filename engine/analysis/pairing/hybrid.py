"""Hybrid runs: runs of A in which chosen regions are computed by B's nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...errors import ModelError
from ...execution.events import Held, Returned, Step
from ...execution.stepper import Stepper, strict_run
from ...onnx.graph import Node
from ...tensors.detection import has_nan_inf
from ...tensors.dtypes import Array, is_float
from ...tensors.lost_slices import lost_slice
from ...tensors.values import Value
from .draws import SharedDraws
from .handover import DType, cast, dtype_of
from .pair import Feeds, ModelPair
from .regions import Region
from .settled import Settled

Values = Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class Setup:
    """What every hybrid run on one input set starts from: the two models and their inputs."""

    pair: ModelPair
    feeds: Feeds
    b_dtypes: Mapping[str, DType]  # by A's name
    settled: Settled = field(default_factory=Settled)
    # By output, a mask of places that are known to be lost, and so are measured by themselves.
    lost: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ResumePoint:
    """The live values of A before one node of its main graph, from which a run can go on."""

    position: int = 0
    values: Values = field(default_factory=dict)


class Pause:
    """A run of A, stopped just after the last node of a region, which can now be recomputed."""

    def __init__(
        self,
        setup: Setup,
        region: Region,
        kept: Values,
        held: Sequence[Held],
        draws: SharedDraws,
    ) -> None:
        self.region = region
        self.inputs = {name: kept[name] for name in region.needs if name in kept}
        named = dict(zip(region.last.outputs, held, strict=False))
        self.held = {name: named[name] for name in region.ours.outputs}
        self.outputs = {name: item.value for name, item in self.held.items()}
        self._setup = setup
        self._draws = draws

    def as_in_a(self, changed: Values) -> dict[str, Value]:
        """The region's results from A's nodes, with the inputs in `changed` replaced."""
        values = {**self.inputs, **changed}
        model = self._setup.pair.a.model
        return strict_run(model, values, self._backend(), graph=self.region.ours)

    def as_in_b(self, changed: Values | None = None) -> dict[str, Value]:
        """The region's results from B's nodes, under A's names and in A's dtypes.

        What B loses in holding an input, by its range or by quantising it, is the fault of the
        node that wrote it. Were it charged here too, the readers would tie with the cause.
        """
        pair, dtypes = self._setup.pair, self._setup.b_dtypes
        values = {**self.inputs, **(changed or {})}
        given = {n: v for n, v in self._setup.feeds.b.items() if n in pair.b.weights}
        clipped, rounded = {}, {}
        for b_name, name in self.region.sources.items():
            link = pair.links[name].form(b_name)
            if b_name in self._setup.feeds.b:
                given[b_name] = self._setup.feeds.b[b_name]
            elif name in values and link.quantised:
                given[b_name] = link.encoded(values[name], None)
                rounded[name] = cast(link.decoded(given[b_name]), dtype_of(values[name]))
            elif name in values:
                fitting = link.clipped(values[name], dtypes.get(name))
                given[b_name] = link.encoded(fitting, dtypes.get(name))
                if fitting is not values[name]:
                    clipped[name] = fitting
        results = strict_run(pair.b.model, given, self._backend(), graph=self.region.theirs)
        outputs = {
            name: cast(pair.links[name].decoded(results[pair.links[name].name]), dtype_of(value))
            for name, value in self.outputs.items()
        }
        if not (clipped or rounded):
            return outputs
        plain = self.as_in_a(changed) if changed else self.outputs
        touched = self.as_in_a({**(changed or {}), **clipped, **rounded})
        return {
            name: _own_part(
                outputs[name],
                plain[name],
                touched[name],
                is_additive=not clipped,
                is_judged=name in pair.near_outputs,
            )
            for name in outputs
        }

    def _backend(self) -> SharedDraws:
        backend = self._setup.pair.fresh_backend()
        if self._setup.pair.a.loop_depth(self.region.last):  # repeat this iteration's draws
            backend.counts.update({stream: n - 1 for stream, n in self._draws.counts.items()})
        return backend


def _own_part(
    theirs: Value, ours: Value, touched: Value, *, is_additive: bool, is_judged: bool
) -> Value:
    """B's result, less what the change in its inputs does to A's: from `ours` to `touched`."""
    if not (isinstance(theirs, np.ndarray) and isinstance(ours, np.ndarray)):
        return theirs
    if not theirs.shape == ours.shape == np.asarray(touched).shape:
        return theirs
    if is_additive and is_float(ours.dtype) and not (has_nan_inf(ours) or has_nan_inf(touched)):
        # A lost channel that an output would show must not come alive again.
        is_dead = is_judged and lost_slice(theirs, np.asarray(touched))
        return theirs if is_dead else np.asarray(ours + (theirs - touched))
    return np.where(ours == touched, theirs, ours)


class PausingRun:
    """A run of A that yields a `Pause` at each of some regions. `outputs` is filled at the end."""

    def __init__(
        self, setup: Setup, regions: Collection[Region], start: ResumePoint | None = None
    ) -> None:
        start = start or ResumePoint(0, setup.feeds.a)
        self.outputs: dict[str, Value] = {}
        self._setup = setup
        self._start = start
        self._regions = {region.last: region for region in regions}

    def __iter__(self) -> Iterator[Pause]:
        a = self._setup.pair.a
        releases = _releases(self._setup.pair, self._regions.values())
        needed = {name for names in releases.values() for name in names}
        settled = self._setup.settled
        values = {**settled.values, **self._start.values}
        kept = {name: value for name, value in values.items() if name in needed}
        draws = self._setup.pair.fresh_backend()
        rest = tuple(n for n in a.graph.nodes[self._start.position :] if n not in settled.nodes)
        stepper = Stepper(a.model, values, draws, graph=replace(a.graph, nodes=rest))
        for event in stepper:
            if not isinstance(event, Step | Returned):
                continue
            node = event.node
            # A loop variable has no event of its own, so it is picked up where it is read.
            for name, held in zip(node.inputs, event.inputs, strict=True):
                if name in needed and name in a.body_inputs:
                    kept[name] = held.value
            if node in self._regions:
                yield Pause(self._setup, self._regions[node], kept, event.outputs, draws)
            for name, held in zip(node.outputs, event.outputs, strict=False):
                if name in needed:
                    kept[name] = held.value
            for name in releases.get(node, ()):
                kept.pop(name, None)
        self.outputs = stepper.values


def _releases(pair: ModelPair, regions: Collection[Region]) -> dict[Node, list[str]]:
    """The node after which no region needs a tensor: for a reader in a loop, the loop."""
    a = pair.a
    last: dict[str, Node] = {}
    for region in sorted(regions, key=lambda region: a.positions[region.last].index):
        path = (*a.positions[region.last].owners, region.last)
        for name in region.needs:
            last[name] = path[min(len(a.scope_of(name)), len(path) - 1)]
    releases = defaultdict(list)
    for name, node in last.items():
        releases[node].append(name)
    return releases


def hybrid_run(
    setup: Setup, regions: Collection[Region], start: ResumePoint | None = None
) -> dict[str, Value] | None:
    """A's outputs with `regions` computed B's way; None if A cannot go on from B's values."""
    run = PausingRun(setup, regions, start)
    try:
        for pause in run:
            for name, value in pause.as_in_b().items():
                pause.held[name].value = value
    except ModelError:
        return None
    return run.outputs


def resume_points(
    setup: Setup, regions: Collection[Region]
) -> Iterator[tuple[Region, ResumePoint]]:
    """Each region with a point just before it, from one run that holds only live values."""
    a = setup.pair.a
    waiting = defaultdict(list)
    last_use = {name: top for top, node in enumerate(a.graph.nodes) for name in node.reads}
    last_use |= dict.fromkeys(a.graph.outputs, len(a.graph.nodes))
    for region in regions:
        top = a.positions[region.last].top
        waiting[top].append(region)
        last_use |= {name: max(top, last_use.get(name, 0)) for name in region.needs}
    live = dict(setup.feeds.a)
    stepper = Stepper(a.model, setup.feeds.a, setup.pair.fresh_backend(), graph=a.graph)
    steps = (e for e in stepper if isinstance(e, Step | Returned) and not e.place.within)
    for position in range(max(waiting, default=-1) + 1):
        if position:
            step = next(steps)
            live.update(zip(step.node.outputs, (held.value for held in step.outputs), strict=False))
            for name in [name for name in live if last_use.get(name, -1) < position]:
                del live[name]
        for region in waiting.get(position, ()):
            yield region, ResumePoint(position, live)
