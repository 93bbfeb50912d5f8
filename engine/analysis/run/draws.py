"""Giving a plain run the random draws of the reference run, so that the two can be compared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from ...onnx.graph import Node
from ...onnx.model import Model
from ...onnx.one_node import type_of
from ...onnx.traits import Trait
from ...tensors.values import Value

# Protobuf stops at 2 GiB, and an edited model reaches onnxruntime as one message.
_LARGEST_EDITABLE = 1 << 30


def may_be_random(model: Model) -> bool:
    """Whether a model has a random operator. Only a run can tell if a Dropout is training."""
    nodes = (node for graph in model.graph.walk() for node in graph.nodes)
    return any(node.has(Trait.RANDOM) for node in nodes)


def draws_of(node: Node, inputs: Sequence[Any], drawn: Sequence[Any]) -> dict[str, Value]:
    """The tensors that a plain run needs in order to repeat a node. Of a Dropout, its mask."""
    draws = {name: value for name, value in zip(node.outputs, drawn, strict=False) if name}
    if node.op_type == "Dropout":
        draws.pop(node.outputs[0], None)
        draws[_part(node.proto, "kept")] = np.asarray(_kept(inputs[0], drawn), inputs[0].dtype)
    return draws


def with_draws_as_inputs(model: Model, draws: Mapping[str, Value]) -> Model | None:
    """The model with its random nodes replaced by inputs; None if it is too large to edit."""
    on_disk = (tensor for tensor in model.proto.graph.initializer if tensor.external_data)
    if sum(model.file.extent(tensor)[2] for tensor in on_disk) > _LARGEST_EDITABLE:
        return None
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    nodes = proto.graph.node
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if node.op_type == "Dropout" and _part(node, "kept") in draws:
            replacement = _masking(node, np.asarray(draws[_part(node, "kept")]).dtype)
            del nodes[index]
            for part in reversed(replacement):
                nodes.insert(index, part)
        elif not draws.keys().isdisjoint(node.output):
            del nodes[index]
    proto.graph.input.extend(ValueInfoProto(name=n, type=type_of(v)) for n, v in draws.items())
    return model.with_proto(proto)


def dropout_for_draw(inputs: Sequence[Any], drawn: Sequence[Any]) -> NDArray[Any]:
    """What a training Dropout must give, once it is known which values its draw has kept."""
    x = inputs[0]
    ratio = 0.5 if inputs[1] is None else float(inputs[1].item())
    kept = _kept(x, drawn) | (ratio == 0)
    with np.errstate(all="ignore"):
        return np.asarray(x.astype(np.float64) * kept / (1 - ratio)).astype(x.dtype)


def bernoulli_for_draw(inputs: Sequence[Any], drawn: Sequence[Any]) -> NDArray[Any]:
    """What a Bernoulli must give: its draw, but 0 or 1 where the probability is that."""
    p, y = inputs[0], drawn[0]
    return np.asarray(np.where((p == 0) | (p == 1), p.astype(y.dtype), y))


def _kept(x: NDArray[Any], drawn: Sequence[Any]) -> NDArray[Any]:
    """A Dropout's mask, or else one that explains its output. A dropped Inf is NaN."""
    if len(drawn) > 1 and drawn[1] is not None:
        return np.asarray(drawn[1])
    y = drawn[0]
    # A 0 counts as kept, so that it shows if the plain run has another value there.
    return np.asarray(((y != 0) | (x == 0)) & ~(np.isinf(x) & np.isnan(y)))


def _masking(dropout: NodeProto, dtype: np.dtype[Any]) -> list[NodeProto]:
    """The nodes for x × kept ÷ (1 − ratio), where `kept` is an input of the model."""
    x, ratio = dropout.input[:2]
    roles = ("kept", "rate", "one", "share", "divisor", "masked")
    kept, rate, one, share, divisor, masked = (_part(dropout, role) for role in roles)
    return [
        helper.make_node("Cast", [ratio], [rate], to=TensorProto.FLOAT)
        if ratio
        else helper.make_node("Constant", [], [rate], value_float=0.5),
        helper.make_node("Constant", [], [one], value_float=1.0),
        helper.make_node("Sub", [one, rate], [share]),
        helper.make_node("Cast", [share], [divisor], to=helper.np_dtype_to_tensor_dtype(dtype)),
        helper.make_node("Mul", [x, kept], [masked]),
        helper.make_node("Div", [masked, divisor], dropout.output[:1], dropout.name),
    ]


def _part(dropout: NodeProto, role: str) -> str:
    return f"{dropout.output[0]} (Dropout's {role})"
