"""The nodes of A that no differing region can change, which hybrid runs need not repeat.

In a transformer's export most nodes only compute shapes.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...execution.backend import Backend
from ...execution.events import Returned, Step
from ...execution.stepper import Stepper
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.dtypes import is_float
from ...tensors.values import Value
from .flat import FlatModel
from .regions import Region

_SMALL_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class Settled:
    """Nodes of the main graph, and those of their results that other nodes read."""

    nodes: frozenset[Node] = frozenset()
    values: Mapping[str, Value] = field(default_factory=dict)


def settle(
    a: FlatModel, feeds: Mapping[str, Value], backend: Backend, regions: Collection[Region]
) -> Settled:
    """Run A once, and keep the small results that are the same whichever regions are B's."""
    changing = {a.graph.nodes[a.positions[region.last].top] for region in regions}
    varying: set[str] = set()
    reshaped: set[str] = set()  # whose shapes may vary too
    nodes: set[Node] = set()
    values: dict[str, Value] = {}
    for event in Stepper(a.model, feeds, backend, graph=a.graph):
        if not isinstance(event, Step | Returned) or event.place.within:
            continue
        node, results = event.node, [held.value for held in event.outputs]
        is_varying = not (reshaped if node.has(Trait.GIVES_SHAPE) else varying).isdisjoint(
            node.reads
        )
        is_varying |= node in changing or bool(node.subgraphs) or node.has(Trait.RANDOM)
        if is_varying or node.op_type == "Dropout":
            varying.update(node.outputs)
            if not reshaped.isdisjoint(node.reads) or _is_shaped_by(node, event, varying):
                reshaped.update(node.outputs)
        elif all(getattr(value, "nbytes", _SMALL_BYTES) < _SMALL_BYTES for value in results):
            nodes.add(node)
            values.update(zip(node.outputs, results, strict=False))
    read = {name for node in a.graph.nodes if node not in nodes for name in node.reads}
    read.update(a.graph.outputs, *(region.needs for region in regions))
    return Settled(frozenset(nodes), {name: x for name, x in values.items() if name in read})


def _is_shaped_by(node: Node, event: Step | Returned, varying: Collection[str]) -> bool:
    """Whether varying values may decide a node's shapes: all but floats that it computes with."""
    if node.subgraphs or node.has(Trait.SHAPED_BY_VALUES):
        return True
    return any(
        name in varying and (position in node.operator.sizes or not _is_float(held.value))
        for position, (name, held) in enumerate(zip(node.inputs, event.inputs, strict=True))
    )


def _is_float(value: Value) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype)
