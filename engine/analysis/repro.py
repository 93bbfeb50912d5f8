"""One node and its real inputs, written in the layout of ONNX's own test data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from ..access import PathLike
from ..onnx.graph import Node
from ..onnx.one_node import one_node_model, type_of
from ..tensors.values import Value
from ..writing import atomic_folder, check_empty_folder

DATA_SET = "test_data_set_0"


def check_repro_folder(folder: PathLike) -> Path:
    return check_empty_folder(folder, "the repro")


def write_repro(
    folder: PathLike, node: Node, inputs: Sequence[Value], outputs: Sequence[Value]
) -> None:
    """Write `model.onnx`, and beside it the node's inputs and the outputs that it gave."""
    given = {n: v for n, v in zip(node.inputs, inputs, strict=True) if n and v is not None}
    results = {n: v for n, v in zip(node.outputs, outputs, strict=False) if n and v is not None}
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    proto.name = node.name
    proto.input[:] = [name if name in given else "" for name in node.inputs]
    opsets = {"": node.opsets.get("", 21), node.domain: node.opset}
    model = one_node_model(proto, _declare(given), _declare(results), opsets)
    _write(folder, model, given, results)


def write_stored_repro(folder: PathLike, name: str, value: Value, kind: str) -> None:
    """The same for a bad "input", "initializer" or Constant "node", handed to the output."""
    output = f"{name}_read"
    node = helper.make_node("Identity", [name], [output], name=output)
    if kind == "node":
        stored = numpy_helper.from_array(np.asarray(value))
        node = helper.make_node("Constant", [], [output], name=name, value=stored)
    given = {name: value} if kind == "input" else {}
    model = one_node_model(node, _declare(given), _declare({output: value}), {"": 21})
    if kind == "initializer":
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    _write(folder, model, given, {output: value})


def _declare(values: Mapping[str, Value]) -> list[ValueInfoProto]:
    return [ValueInfoProto(name=n, type=type_of(v, with_shape=True)) for n, v in values.items()]


def _write(
    folder: PathLike, model: ModelProto, inputs: Mapping[str, Value], outputs: Mapping[str, Value]
) -> None:
    path = check_repro_folder(folder)
    needed = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    model.ir_version = max(model.ir_version, needed)
    files = {"model.onnx": model.SerializeToString()}
    for prefix, values in (("input", inputs), ("output", outputs)):
        for index, (name, value) in enumerate(values.items()):
            files[f"{DATA_SET}/{prefix}_{index}.pb"] = _serialise(name, value)
    with atomic_folder(path) as scratch:
        (scratch / DATA_SET).mkdir()
        for name, content in files.items():
            (scratch / name).write_bytes(content)


def _serialise(name: str, value: Value) -> bytes:
    if isinstance(value, list):
        return bytes(numpy_helper.from_list(value, name).SerializeToString())
    if isinstance(value, dict):
        return bytes(numpy_helper.from_dict(value, name).SerializeToString())
    return bytes(numpy_helper.from_array(np.asarray(value), name).SerializeToString())
