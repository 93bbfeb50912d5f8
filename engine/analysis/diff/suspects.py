"""Turning measured regions into suspects, each named after one of A's nodes."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from ...onnx.graph import Node
from ...tensors.dtypes import Array, is_float
from ..pairing.flat import FlatModel
from ..pairing.handover import cast
from ..pairing.pair import ModelPair
from ..pairing.regions import Region, weight_size
from .results import Suspect
from .weight_faults import weight_fault

# A Loop or If is listed only if its effect is this many times that of all the suspects in it.
_UNEXPLAINED = 2
# Searching B's weights for A's means sorting them, which is kept for the main suspects.
_LOOKED_INTO = 3
_LARGEST_SEARCHED = 1 << 22


def name_suspects(
    pair: ModelPair,
    effects: Mapping[Region, float],
    local: Mapping[Region, float],
    weight_errors: Mapping[str, float],
    unlike: Collection[str],
) -> tuple[Suspect, ...]:
    """The suspects, worst first.

    `unlike` holds the tensors whose shape or range kept the graphs from being cut there.
    """
    a = pair.a
    inner: dict[Node, float] = {}
    for region, effect in effects.items():
        for owner in a.positions[region.last].owners:
            inner[owner] = inner.get(owner, 0.0) + effect
    largest = max(effects.values(), default=0.0)
    suspects: dict[Node, Suspect] = {}
    for region in sorted(effects, key=lambda r: (-effects[r], a.positions[r.last].index)):
        if effects[region] <= _UNEXPLAINED * inner.get(region.last, 0.0):
            continue
        thorough = len(suspects) < _LOOKED_INTO and effects[region] >= largest / 100
        node = _culprit(pair, region, weight_errors, unlike, thorough=thorough)
        suspects.setdefault(
            node,
            Suspect(
                address=node.address._replace(within=a.within[node]),
                output_error=effects[region],
                local_error=local[region],
                tensor=region.ours.outputs[0],
                nodes=tuple(member.name for member in region.members),
                reason=weight_fault(pair, region) if thorough else None,
                replaced_by=tuple(n.op_type for n in region.theirs.nodes if not n.is_constant),
            ),
        )
    return tuple(suspects.values())


def _culprit(
    pair: ModelPair,
    region: Region,
    weight_errors: Mapping[str, float],
    unlike: Collection[str],
    *,
    thorough: bool,
) -> Node:
    """The node to name: the first of another shape or range, or that whose weight changed most."""
    a = pair.a
    if astray := [node for node in region.members if any(x in unlike for x in node.outputs)]:
        return astray[0]
    has_rivals = thorough and sum(bool(weight_size(a, node)) for node in region.members) > 1

    def weight_error(name: str) -> float:
        if name in weight_errors or not (has_rivals and a.is_stored(name)):
            return weight_errors.get(name, 0.0)
        return _share_lost(np.asarray(a.stored(name)), pair.b, region)

    def rank(node: Node) -> tuple[float, int, bool]:
        # Of an Add and the Relu that its quantiser has absorbed, the layer is the Add.
        remains = region.is_quantised and any(
            node.op_type in n.op_type for n in region.theirs.nodes
        )
        return max(map(weight_error, node.inputs), default=0.0), weight_size(a, node), remains

    return max(reversed(region.members), key=rank)


def _share_lost(weight: Array, b: FlatModel, region: Region) -> float:
    """How much of a weight is in none of B's, which may have joined it to others and renamed it."""
    if weight.size < 2 or not is_float(weight.dtype):
        return 0.0
    names = {name for node in region.theirs.nodes for name in node.inputs if b.is_stored(name)}
    theirs = (np.asarray(b.stored(name)) for name in names)
    hosts = [
        host
        for host in theirs
        if weight.size <= host.size <= _LARGEST_SEARCHED and is_float(host.dtype)
    ]
    found = np.zeros(weight.size, np.bool_)
    for host in hosts:
        ours = np.asarray(cast(weight, host.dtype)).astype(np.float64).ravel()
        found |= np.isin(ours, host.astype(np.float64))
    return 1 - float(found.mean()) if hosts else 0.0
