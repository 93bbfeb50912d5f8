"""From measured regions to suspects: which of A's nodes gives each its name."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from nanscope.engine.analysis.diff.flat import FlatModel, is_constant
from nanscope.engine.analysis.diff.regions import Region, weight_size
from nanscope.engine.analysis.diff.results import Suspect
from nanscope.engine.models.graph import Node

# A Loop or If is listed only if its effect is this many times that of all the suspects in it.
_UNEXPLAINED = 2


def name_suspects(
    a: FlatModel,
    effects: Mapping[Region, float],
    local: Mapping[Region, float],
    weight_errors: Mapping[str, float],
    unlike: Collection[str],
) -> tuple[Suspect, ...]:
    """Worst first. `unlike` holds the tensors whose shape or range kept them from being cuts."""
    inner: dict[Node, float] = {}
    for region, effect in effects.items():
        for owner in a.sites[region.last].owners:
            inner[owner] = inner.get(owner, 0.0) + effect
    suspects: dict[Node, Suspect] = {}
    for region in sorted(effects, key=lambda r: (-effects[r], a.sites[r.last].index)):
        if effects[region] <= _UNEXPLAINED * inner.get(region.last, 0.0):
            continue
        node = max(
            reversed(region.members), key=lambda node: _blame(a, node, weight_errors, unlike)
        )
        suspects.setdefault(
            node,
            Suspect(
                name=node.name,
                op_type=node.op_type,
                within=a.within[node],
                output_error=effects[region],
                local_error=local[region],
                tensor=region.ours.outputs[0],
                nodes=tuple(member.name for member in region.members),
                replaced_by=tuple(n.op_type for n in region.theirs.nodes if not is_constant(n)),
            ),
        )
    return tuple(suspects.values())


def _blame(
    a: FlatModel, node: Node, weight_errors: Mapping[str, float], unlike: Collection[str]
) -> tuple[float, ...]:
    """Of fused nodes: the first to go astray, or the one with the worst weight, or the largest."""
    astray = -a.sites[node].index if any(name in unlike for name in node.outputs) else -len(a.sites)
    weight_error = max((weight_errors.get(name, 0.0) for name in node.inputs), default=0.0)
    return astray, weight_error, weight_size(a, node)
