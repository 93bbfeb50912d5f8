"""The weights of an ONNX model: initializers and constants, in subgraphs and functions too."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    helper,
)

from nanscope.engine.access import AccessPolicy
from nanscope.engine.errors import FileError
from nanscope.engine.files.onnx_file import OnnxFile, open_onnx, subgraphs
from nanscope.engine.files.options import ReadOptions
from nanscope.engine.files.signatures import refuse_lfs_pointer
from nanscope.engine.files.storage import Computed, Extent, Sparse, Storage, is_packed
from nanscope.engine.files.tensor import Contents, NamedTensor, Problem, named_apart
from nanscope.engine.tensors.dtypes import dtype_name

# An attribute stands for its float or its list of floats.
Weight: TypeAlias = TensorProto | SparseTensorProto | AttributeProto
# Attributes of local functions, each after its function's domain, name and overload.
_Parameters: TypeAlias = set[tuple[str, str, str, str]]


def read(path: Path, policy: AccessPolicy, options: ReadOptions) -> Contents:
    file = open_onnx(path, policy)
    axes = _axis_names(file.proto.graph)
    contents = contents_of(path, file, weights(file.proto))
    tensors = (
        replace(tensor, axis_names=axes[tensor.name])
        if len(axes.get(tensor.name, ())) == len(tensor.shape) > 0
        else tensor
        for tensor in contents.tensors
    )
    return replace(contents, tensors=tuple(tensors))


def contents_of(path: Path, file: OnnxFile, named: Iterable[tuple[str, Weight]]) -> Contents:
    tensors = []
    problems: dict[str, Problem] = {}
    companions: dict[str, Path] = {}
    for name, weight in named:
        location = external_location(path, weight)
        try:
            if location and isinstance(weight, TensorProto) and location not in companions:
                companions[location] = file.extent(weight)[0]
                refuse_lfs_pointer(companions[location])
            tensors.append(named_tensor(path, file, name, weight))
        except FileError as error:
            # A missing data file gets one line, not one for each tensor in it.
            problems.setdefault(location or name, Problem(path, str(error)))
    return Contents(
        named_apart(tensors), tuple(problems.values()), companions=tuple(companions.values())
    )


def weights(model: ModelProto) -> Iterator[tuple[str, Weight]]:
    parameters = _weight_parameters(model)
    yield from _in_graph(model.graph, parameters)
    for function in model.functions:
        for default in function.attribute_proto:
            floats = _parameter(function, default.name) in parameters
            name = f"{function.name}.{default.name}"
            yield from _in_attribute(name, default, parameters, floats=floats)
        for name, weight in _in_nodes(function.node, parameters):
            yield f"{function.name}.{name}", weight


def external_location(path: Path, weight: Weight) -> str | None:
    """The other file that holds this weight, as the model spells it."""
    if not isinstance(weight, TensorProto) or weight.data_location != TensorProto.EXTERNAL:
        return None
    location = str({entry.key: entry.value for entry in weight.external_data}.get("location", ""))
    return None if location == path.name else location


def floats_of(attribute: AttributeProto) -> NDArray[Any]:
    return np.array(attribute.floats or attribute.f, np.float32)


def _weight_parameters(model: ModelProto) -> _Parameters:
    """The attributes whose floats become weights, in their function or in one that it calls."""
    uses = [
        (_parameter(function, attribute.ref_attr_name), node, attribute)
        for function in model.functions
        for node in _nested(function.node)
        for attribute in node.attribute
        if attribute.ref_attr_name
    ]
    found: _Parameters = set()
    while new := {key for key, node, use in uses if _holds_weights(node, use, found)} - found:
        found |= new
    return found


def _parameter(function: FunctionProto, name: str) -> tuple[str, str, str, str]:
    return function.domain, function.name, function.overload, name


def _holds_weights(node: NodeProto, attribute: AttributeProto, parameters: _Parameters) -> bool:
    """Classical models keep weights in lists of floats. Most other floats are settings."""
    is_list = bool(attribute.floats) or attribute.type == AttributeProto.FLOATS
    if node.op_type == "Constant" or (node.domain == "ai.onnx.ml" and is_list):
        return True
    return (node.domain, node.op_type, node.overload, attribute.name) in parameters


def _nested(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from _nested(graph.node)


def _in_graph(graph: GraphProto, parameters: _Parameters) -> Iterator[tuple[str, Weight]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    yield from ((sparse.values.name, sparse) for sparse in graph.sparse_initializer)
    yield from _in_nodes(graph.node, parameters)


def _in_nodes(nodes: Iterable[NodeProto], parameters: _Parameters) -> Iterator[tuple[str, Weight]]:
    for node in nodes:
        output = node.output[0] if node.output else node.op_type
        for attribute in node.attribute:
            name = (
                output if node.op_type == "Constant" else f"{node.name or output}.{attribute.name}"
            )
            floats = _holds_weights(node, attribute, parameters)
            yield from _in_attribute(name, attribute, parameters, floats=floats)


def _in_attribute(
    name: str, attribute: AttributeProto, parameters: _Parameters, *, floats: bool
) -> Iterator[tuple[str, Weight]]:
    for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
        yield from _in_graph(graph, parameters)
    if attribute.HasField("t"):
        yield name, attribute.t
    if attribute.HasField("sparse_tensor"):
        yield name, attribute.sparse_tensor
    yield from ((name, tensor) for tensor in attribute.tensors)
    yield from ((name, sparse) for sparse in attribute.sparse_tensors)
    if floats and (attribute.floats or attribute.HasField("f")):
        yield name, attribute


def named_tensor(path: Path, file: OnnxFile, name: str, weight: Weight) -> NamedTensor:
    if not isinstance(name, str):  # protobuf hands over bytes that are not UTF-8 as they are
        raise FileError(f"{path} is damaged: the name {name!r} is not text")
    if isinstance(weight, AttributeProto):
        values = floats_of(weight)
        return NamedTensor(path, name, "float32", values.shape, Computed(lambda: values))
    shape = tuple(weight.dims)
    if isinstance(weight, SparseTensorProto):
        sparse = _sparse(path, file, name, weight)
        return NamedTensor(path, name, dtype_name(sparse.values.dtype), shape, sparse)
    if weight.data_type not in helper.get_all_tensor_dtypes():
        raise FileError(f"{path}: {name!r} has the unknown data type {weight.data_type}")
    dtype = helper.tensor_dtype_to_np_dtype(weight.data_type)
    storage: Storage = Computed(partial(file.read, weight))
    if dtype.hasobject:
        if len(weight.string_data) != math.prod(shape):
            raise FileError(f"{path} is damaged: {name!r} claims to be text, but does not hold it")
        return NamedTensor(path, name, "string", shape, storage)
    tensor = NamedTensor(path, name, dtype_name(dtype), shape, storage)
    if weight.data_location != TensorProto.EXTERNAL or is_packed(tensor.dtype) or not tensor.size:
        return tensor
    holder, offset, length = file.extent(weight)
    if length != tensor.nbytes:
        raise FileError(
            f"{path} is damaged: it gives {name!r} a size of {length:,} bytes, "
            f"but {tensor.dtype} {list(shape)} needs {tensor.nbytes:,}"
        )
    return replace(tensor, storage=Extent(path=holder, offset=offset, carrier=dtype))


def _sparse(path: Path, file: OnnxFile, name: str, sparse: SparseTensorProto) -> Sparse:
    values, indices = file.read(sparse.values), file.read(sparse.indices)
    try:
        return Sparse.of(values, indices.T, tuple(sparse.dims))
    except (ValueError, TypeError) as error:
        raise FileError(f"{path}: the indices of sparse {name!r} are damaged") from error


def _axis_names(graph: GraphProto) -> dict[str, tuple[str | None, ...]]:
    declared = (*graph.input, *graph.value_info, *graph.output)
    names = {
        value.name: tuple(dim.dim_param or None for dim in value.type.tensor_type.shape.dim)
        for value in declared
    }
    return {name: axes for name, axes in names.items() if any(axes)}
