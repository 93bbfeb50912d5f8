"""A single node as a model of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from ..tensors.values import Value

IR_VERSION = 10  # the oldest that has every field we write, so that most runtimes read it


def element_type(array: np.ndarray) -> int:
    if array.dtype.kind in "OSUT":
        return int(TensorProto.STRING)
    return int(helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("=")))


def type_of(value: Value, *, with_shape: bool = False) -> TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_of(value[0] if value else np.zeros(0, "f")))
    if isinstance(value, dict):
        keys, items = np.array(list(value)), np.array(list(value.values()))
        if items.dtype.kind == "f":
            items = items.astype(np.float32)
        return helper.make_map_type_proto(element_type(keys), type_of(items))
    array = np.asarray(value)
    return helper.make_tensor_type_proto(element_type(array), array.shape if with_shape else None)


def one_node_model(
    node: NodeProto,
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    opsets: Mapping[str, int],
) -> ModelProto:
    return helper.make_model(
        helper.make_graph([node], node.op_type, inputs, outputs),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        producer_name="nanscope",
    )
