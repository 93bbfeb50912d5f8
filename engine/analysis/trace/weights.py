"""Every weight of a model as it runs, so that a trace can check those that were not read."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from onnx import AttributeProto, helper
from onnx.numpy_helper import from_array

from ...execution.events import Place
from ...execution.stepper import MAX_NESTING, constant_value
from ...onnx.address import Address, Kind
from ...onnx.graph import Graph, Node
from ...onnx.model import Model
from ...onnx.weights import StoredWeight, attribute_weights, is_threshold, learnt_attributes
from ...tensors.dtypes import Array


@dataclass(frozen=True, slots=True)
class ModelWeight:
    """An initializer, a Constant, or an `ai.onnx.ml` node's first bad attribute."""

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


def bad_learnt(node: Node) -> list[tuple[str, Array]]:
    """The learnt attributes that hold NaN or Inf. An infinite threshold is none, and reads as 0."""
    rows = ((name, np.asarray(node.attribute(name))) for name in learnt_attributes(node.proto))
    values = [(name, np.where(np.isinf(x), 0, x) if is_threshold(name) else x) for name, x in rows]
    return [(name, x) for name, x in values if not np.isfinite(x).all()]


def with_finite_learnt(node: Node) -> Node:
    """The node with 0 for each bad value that it has learnt."""
    finite = {name: np.where(np.isfinite(x), x, 0) for name, x in bad_learnt(node)}
    proto = copy.deepcopy(node.proto)
    for attribute in proto.attribute:
        if (x := finite.get(attribute.name)) is not None:
            value = from_array(x) if attribute.HasField("t") else x.tolist()
            attribute.CopyFrom(helper.make_attribute(attribute.name, value))
    return replace(node, proto=proto)


def learnt_place(node: Node) -> str:
    """Where a node's first bad learnt value is: 'coefficients[3]'. Empty if it has none."""
    for name, x in bad_learnt(node):
        return f"{name}[{np.flatnonzero(~np.isfinite(x))[0]}]"
    return ""


def _first_bad_learnt(node: Node) -> Array:
    return next((x for _, x in bad_learnt(node)), np.empty(0))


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
            yield ModelWeight(node.address, node, place, partial(_first_bad_learnt, node), True)
        for inner in filter(None, [*node.subgraphs.values(), model.function_body(node)]):
            yield from _weights(model, inner, place.enter(node), seen)


def _has_axes(named: tuple[str, StoredWeight]) -> bool:
    weight = named[1]
    return bool(weight.floats if isinstance(weight, AttributeProto) else weight.dims)
