"""Cutting both graphs at their shared tensors, into pieces that can stand in for one another."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...onnx.graph import Graph, Node
from .flat import FlatModel
from .pair import ModelPair
from .quantised import is_quantised


@dataclass(frozen=True, eq=False)
class Region:
    """A node of A with the unshared ones before it, and what replaces them in B."""

    last: Node
    ours: Graph
    theirs: Graph
    sources: Mapping[str, str]  # for each input of `theirs`, A's name

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """A's tensors from which either side starts."""
        return tuple(dict.fromkeys((*self.ours.inputs, *self.sources.values())))

    @cached_property
    def is_quantised(self) -> bool:
        """Whether B computes it with integers, or with weights that it stores as those."""
        return any(map(is_quantised, self.theirs.nodes))

    @cached_property
    def members(self) -> tuple[Node, ...]:
        return tuple(node for node in self.ours.nodes if not node.is_constant) or (self.last,)


def cut_regions(pair: ModelPair, shared: Collection[str]) -> list[Region]:
    """One region for each node of A that writes one of `shared`, in execution order."""
    a = pair.a
    known = {name for name in pair.links if name not in a.producers}
    a_names = {pair.links[name].name: name for name in known}
    regions = []
    for node, position in a.positions.items():
        outputs = [name for name in node.outputs if name in shared]
        if not outputs:
            continue

        def in_reach(name: str | None, scope: tuple[Graph, ...] = position.scope) -> bool:
            return name in known and scope[: len(a.scope_of(name))] == a.scope_of(name)

        wanted = [pair.links[name].name for name in outputs]
        theirs = pair.b.part(wanted, lambda name: in_reach(a_names.get(name)))
        if not all(in_reach(a_names.get(name)) for name in theirs.inputs):
            continue  # B starts from a loop variable that A lacks; the loop as a whole covers it
        sources = {name: a_names[name] for name in theirs.inputs}
        regions.append(Region(node, a.part(outputs, in_reach), theirs, sources))
        known.update(outputs)
        a_names.update((form.name, name) for name in outputs for form in pair.links[name].forms)
    return regions


def weight_size(flat: FlatModel, node: Node) -> int:
    """The size of the largest weight that a node reads; scalars, shapes and axes count as 0."""
    stored = (np.asarray(flat.stored(name)) for name in node.inputs if flat.is_stored(name))
    return max((x.size for x in stored if x.size > 1 and x.dtype != np.int64), default=0)
