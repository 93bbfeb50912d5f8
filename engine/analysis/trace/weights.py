"""Every weight of a model as it runs, so that a trace can check those that were not read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import AttributeProto

from ...execution.events import Place
from ...execution.stepper import MAX_NESTING, constant_value
from ...onnx.address import Address, Kind
from ...onnx.graph import Graph, Node
from ...onnx.model import Model
from ...onnx.weights import StoredWeight, attribute_weights, is_threshold, learnt_attributes
from ...tensors.dtypes import Array


@dataclass(frozen=True, slots=True)
class ModelWeight:
    """An initializer, a Constant, or all that an `ai.onnx.ml` node has learnt."""

    address: Address
    node: Node | None
    place: Place
    read: Callable[[], Array]
    is_learnt: bool = False  # so a run of its node need not have read it


def weights(model: Model) -> Iterator[ModelWeight]:
    """Every weight but lone fill values, in branches and called functions too."""
    return _weights(model, model.graph, Place(), set())


def learnt_tensors(node: Node) -> list[tuple[str, Array]]:
    """What a tree, a linear model or the like has learnt, under the names that a scan gives."""
    names = learnt_attributes(node.proto)
    return [(f"{node.name}.{name}", np.asarray(node.attribute(name))) for name in names]


def learnt_values(node: Node) -> Array:
    """All that a tree or a linear model has learnt, in one row, but for infinite thresholds."""
    rows = ((name, np.ravel(node.attribute(name))) for name in learnt_attributes(node.proto))
    return np.concatenate([[], *(x[~np.isinf(x)] if is_threshold(name) else x for name, x in rows)])


def _weights(model: Model, graph: Graph, place: Place, seen: set[str]) -> Iterator[ModelWeight]:
    if graph.key in seen or len(place.within) > MAX_NESTING:
        return
    seen.add(graph.key)
    for name, tensor in graph.weights.items():
        address = Address(Kind.INITIALIZER, graph.key + name, name)
        yield ModelWeight(address, None, place, partial(model.file.read, tensor))
    for node in graph.nodes:
        if node.is_constant and any(map(_has_axes, attribute_weights(node.proto))):
            yield ModelWeight(node.address, node, place, partial(constant_value, model, node))
        elif learnt_attributes(node.proto):
            yield ModelWeight(node.address, node, place, partial(learnt_values, node), True)
        for inner in filter(None, [*node.subgraphs.values(), model.function_body(node)]):
            yield from _weights(model, inner, place.enter(node), seen)


def _has_axes(named: tuple[str, StoredWeight]) -> bool:
    weight = named[1]
    return bool(weight.floats if isinstance(weight, AttributeProto) else weight.dims)
