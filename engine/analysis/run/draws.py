"""What can be checked of a model that draws random numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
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


def dropout_for_draw(inputs: Sequence[Any], drawn: Sequence[Any]) -> NDArray[Any]:
    """What a training Dropout must give, once it is known which values its draw has kept."""
    x, y = inputs[0], drawn[0]
    ratio = 0.5 if inputs[1] is None else float(inputs[1].item())
    has_mask = len(drawn) > 1 and drawn[1] is not None
    kept = drawn[1] if has_mask else (y != 0) | (ratio == 0)
    with np.errstate(all="ignore"):
        scaled = (x.astype(np.float64) * kept / (1 - ratio)).astype(x.dtype)
    # A dropped Inf is NaN, and so looks as if it had been kept.
    return np.asarray(np.where(np.isinf(x) & np.isnan(y), y, scaled))
