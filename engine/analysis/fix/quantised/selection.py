"""The order in which to put regions back in float: the most error for the fewest bytes first.

Rounding errors are nearly independent, so they are taken to add in squares. A region's own share
goes when it is float. That of quantising its result goes only when its readers are float too.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ....onnx.graph import Node
from ...pairing.distance import distance
from ...pairing.flat import FlatModel
from ...pairing.hybrid import PausingRun, Setup, Values
from ...pairing.local import LocalErrors
from ...pairing.ranking import measure_effects
from ...pairing.regions import Region

_NODE_COST = 1000  # in bytes: a float node costs some speed, even if it has no weights
_VAST = 1e6  # stands for an infinite effect


@dataclass(frozen=True, slots=True)
class Harm:
    """A squared error in the outputs, which goes once all of `cure` are float."""

    size: float
    cure: frozenset[Region]


def squared_effects(
    setup: Setup, local: LocalErrors, outputs: Values, runs: int
) -> dict[Region, float]:
    """Each region's effect, squared. That of a group is shared out by its members' own errors."""
    effects = measure_effects(setup, local.errors, outputs, runs=runs, search=True)
    found = {region: min(effect, _VAST) ** 2 for region, effect in effects.alone.items()}
    for effect, regions in effects.groups:
        own = [min(local.errors[region], _VAST) ** 2 for region in regions]
        shares = (min(effect, _VAST) ** 2 * one / sum(own) for one in own)
        found.update(zip(regions, shares, strict=True))
    return found


def harms(setup: Setup, local: LocalErrors, effects: Mapping[Region, float]) -> Iterator[Harm]:
    """Each region's effect, split between its own arithmetic and the quantising of its result."""
    readers = defaultdict(list)
    for region in local.regions:
        for name in region.sources.values():
            readers[name].append(region)

    def holders(region: Region) -> set[Region]:
        """Its readers, and those behind any that only moves the integers on."""
        direct = {reader for name in region.ours.outputs for reader in readers[name]}
        movers = (r for r in direct if r.is_quantised and local.errors.get(r, 0) < 1e-6)
        return direct.union(*map(holders, movers))

    shares: dict[Region, float] = {}
    for pause in PausingRun(setup, effects):
        links = {name: setup.pair.links[name] for name in pause.outputs}
        rounding = [
            distance(link.decoded(link.encoded(pause.outputs[name], None)), pause.outputs[name])
            for name, link in links.items()
            if link.quantised
        ]
        share = max(rounding, default=0.0) / local.errors[pause.region]
        shares[pause.region] = min(share, 1.0) ** 2 if math.isfinite(share) else 0.0
    for region, effect in effects.items():
        if share := shares.get(region, 0.0):
            yield Harm(effect * share, frozenset({region, *holders(region)}))
        yield Harm(effect * (1 - share), frozenset({region}))


def cost(region: Region, a: FlatModel, b: FlatModel) -> float:
    """The bytes that a region adds to the model when it is float."""

    def weight_bytes(flat: FlatModel, nodes: Sequence[Node]) -> int:
        names = {name for node in nodes for name in node.inputs if flat.is_stored(name)}
        return sum(np.asarray(flat.stored(name)).nbytes for name in names)

    added = weight_bytes(a, region.ours.nodes) - weight_bytes(b, region.theirs.nodes)
    return _NODE_COST + max(added, 0)


def nested_choices(
    found: Collection[Harm], costs: Mapping[Region, float]
) -> Iterator[frozenset[Region]]:
    """Ever larger choices among the regions that `costs` has, from none to all."""
    chosen = frozenset[Region]()
    left = [harm for harm in found if harm.cure <= costs.keys()]
    while left:
        yield chosen
        chosen |= _best_step(left, costs)
        left = [Harm(harm.size, rest) for harm in left if (rest := harm.cure - chosen)]
    yield chosen
    if len(chosen) < len(costs):
        yield frozenset(costs)


def _best_step(left: Sequence[Harm], costs: Mapping[Region, float]) -> frozenset[Region]:
    """The cure that removes the most for what it costs, counting the other harms that it cures."""
    by_member = defaultdict(list)
    for harm in left:
        by_member[next(iter(harm.cure))].append(harm)

    def gain(step: frozenset[Region]) -> float:
        cured = (harm.size for region in step for harm in by_member[region] if harm.cure <= step)
        return math.fsum(cured) / math.fsum(costs[region] for region in step)

    return max((harm.cure for harm in left), key=gain)
