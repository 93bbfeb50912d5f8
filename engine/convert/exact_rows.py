"""Keeping one row of a float16 table in float32, for the readers that compute in float32."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..naming import UniqueNames
from ..onnx.graph import Node
from ..onnx.model import Model
from ..tensors.dtypes import Array
from .marks import source_key
from .schemas import HALF, WIDE
from .scope import names_beside
from .weights import ConvertingFile

# From here on, Unsqueeze takes its axes as an input.
_FIRST_OPSET = 13


def with_exact_rows(
    converted: Model, source: Model, rows: Mapping[str, int]
) -> tuple[Model, list[str]]:
    """The model with a Where after each Gather in `rows`, and the keys of those that got one.

    It serves Gathers of the main graph that read rows of a matrix and are then cast to float32.
    """
    if not rows or converted.opsets.get("", 0) < _FIRST_OPSET:
        return converted, []
    tables = {n.key: source.graph.weights.get(n.inputs[0]) for n in source.graph.nodes if n.inputs}
    lookups = {
        node.outputs[0]: (key, node.inputs[1], table)
        for node in converted.graph.nodes
        if (key := source_key(node) or "") in rows
        and (table := tables.get(key)) is not None
        and _reads_half_rows(converted, node)
    }
    proto, names, done = copy.copy(converted.proto), names_beside(converted.graph), []
    for place, cast in reversed(list(enumerate(proto.graph.node))):
        if cast.op_type != "Cast" or cast.input[0] not in lookups:
            continue
        if helper.get_node_attr_value(cast, "to") == WIDE:
            key, ids, table = lookups[cast.input[0]]
            row = source.file.read(table)[rows[key]].astype(np.float32)
            for node in reversed(_restoring(cast, ids, rows[key], row, names)):
                proto.graph.node.insert(place + 1, node)
            done.append(key)
    assert isinstance(converted.file, ConvertingFile)
    return Model(converted.file.with_proto(proto)), list(dict.fromkeys(reversed(done)))


def _restoring(
    cast: NodeProto, ids: str, index: int, row: Array, names: UniqueNames
) -> list[NodeProto]:
    """The nodes that take over a Cast's output, and put `row` in it where `ids` is `index`."""
    nodes, result = [], cast.output[0]

    def add(op_type: str, *inputs: str, **attributes: Any) -> str:
        name = names.fresh(f"{cast.input[0]}_exact_{op_type}")
        nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def constant(values: Array) -> str:
        return add("Constant", value=numpy_helper.from_array(values))

    cast.name = cast.name or result  # a node without a name goes by its first output
    cast.output[0] = names.fresh(f"{result}_rounded")
    long = add("Cast", ids, to=TensorProto.INT64)
    column = add("Unsqueeze", long, constant(np.array([-1], np.int64)))
    is_row = add("Equal", column, constant(np.array(index, np.int64)))
    add("Where", is_row, constant(row), cast.output[0])
    nodes[-1].output[0] = result
    return nodes


def _reads_half_rows(model: Model, node: Node) -> bool:
    table = model.graph.weights.get(node.inputs[0])
    axis = next((a.i for a in node.proto.attribute if a.name == "axis"), 0)
    is_half = isinstance(table, TensorProto) and table.data_type == HALF and len(table.dims) == 2
    return node.standard_op == "Gather" and is_half and axis == 0
