"""Giving a plain run the random draws of a strict run."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import ModelProto, ValueInfoProto

from nanscope.engine.execution.backend import RANDOM_OPERATORS
from nanscope.engine.execution.one_node import type_of
from nanscope.engine.models.job import Value
from nanscope.engine.models.model import Model

# Protobuf stops at 2 GiB, and an edited model reaches onnxruntime as one message.
_LARGEST_EDITABLE = 1 << 30


def may_be_random(model: Model) -> bool:
    """A guess that saves a pass: only a run can tell whether a Dropout is training."""
    nodes = (node for graph in model.graph.walk() for node in graph.nodes)
    return any(node.op_type in RANDOM_OPERATORS for node in nodes)


def with_draws_as_inputs(model: Model, draws: Mapping[str, Value]) -> Model | None:
    """The model without its random nodes, taking their outputs as inputs. None if too large."""
    on_disk = (tensor for tensor in model.proto.graph.initializer if tensor.external_data)
    if sum(model.file.extent(tensor)[2] for tensor in on_disk) > _LARGEST_EDITABLE:
        return None
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    nodes = proto.graph.node
    for index in reversed(range(len(nodes))):
        if not draws.keys().isdisjoint(nodes[index].output):
            del nodes[index]
    proto.graph.input.extend(ValueInfoProto(name=n, type=type_of(v)) for n, v in draws.items())
    return model.with_proto(proto)
