"""What counts as a model's weights, and the list of them.

A weight is an initializer, a tensor in an attribute, a Constant's floats, or the floats that an
operator of `ai.onnx.ml` has learnt.
"""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator, Sequence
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

from .protos import FunctionId, function_id, walk, walk_nodes

# An attribute stands for its float or its list of floats.
StoredWeight: TypeAlias = TensorProto | SparseTensorProto | AttributeProto
# A local function, and one of its attributes.
_Parameter: TypeAlias = tuple[FunctionId, str]

_CLASSICAL = "ai.onnx.ml"
# In these attributes of `ai.onnx.ml` a NaN is a key, a label or a separator, or is never read.
_LABELS = re.compile(r"keys_|values_|default_|membership_values|nodes_hitrates")
# In these an Inf has a plain meaning, and only a NaN is a fault.
_THRESHOLDS = ("nodes_splits", "nodes_values", "nodes_values_as_tensor", "threshold")


def initializers(graph: GraphProto) -> Iterator[tuple[str, TensorProto | SparseTensorProto]]:
    """A graph's own initializers by name, sparse ones too."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    yield from ((sparse.values.name, sparse) for sparse in graph.sparse_initializer)


def attribute_weights(
    node: NodeProto, parameters: Container[_Parameter] = ()
) -> Iterator[tuple[str, StoredWeight]]:
    """The weights in a node's own attributes, by the attribute's name."""
    for attribute in node.attribute:
        for weight in _held_by(attribute, floats=_holds_weights(node, attribute, parameters)):
            yield attribute.name, weight


def model_weights(model: ModelProto) -> Iterator[tuple[str, StoredWeight]]:
    """Every weight in a file by name, in subgraphs and functions too."""
    parameters = _weight_parameters(model)
    for root in (model.graph, *model.functions):
        prefix = f"{root.name}." if isinstance(root, FunctionProto) else ""
        for part in walk(root):
            yield from (
                (f"{prefix}{name}" if prefix else name, w) for name, w in _own(part, parameters)
            )


def stored_tensors(root: ModelProto | GraphProto) -> Iterator[TensorProto]:
    """Every TensorProto of a model or a graph; a sparse weight has two."""
    roots = (root.graph, *root.functions) if isinstance(root, ModelProto) else (root,)
    for _, weight in (named for one in roots for part in walk(one) for named in _own(part, ())):
        if isinstance(weight, SparseTensorProto):
            yield from (weight.values, weight.indices)
        elif isinstance(weight, TensorProto):
            yield weight


def learnt_attributes(node: NodeProto) -> list[str]:
    """The attributes that a tree, a linear model or the like computes with; thresholds last."""
    names = (name for name, _ in attribute_weights(node)) if node.domain == _CLASSICAL else ()
    learnt = (name for name in names if not _LABELS.match(name))
    return sorted(learnt, key=lambda name: (is_threshold(name), name))


def is_threshold(attribute: str) -> bool:
    """Whether a learnt attribute is only compared with, so that an Inf in it is no fault."""
    return attribute in _THRESHOLDS


def floats_of(attribute: AttributeProto) -> NDArray[Any]:
    """The float, or the list of floats, that an attribute holds."""
    return np.array(attribute.floats or attribute.f, np.float32)


def _own(
    part: GraphProto | FunctionProto | NodeProto, parameters: Container[_Parameter]
) -> Iterator[tuple[str, StoredWeight]]:
    if isinstance(part, GraphProto):
        yield from initializers(part)
    elif isinstance(part, FunctionProto):
        for default in part.attribute_proto:
            floats = (function_id(part), default.name) in parameters
            yield from ((default.name, weight) for weight in _held_by(default, floats=floats))
    else:
        for attribute, weight in attribute_weights(part, parameters):
            output = part.output[0] if part.output else part.op_type
            is_constant = part.op_type == "Constant"
            yield output if is_constant else f"{part.name or output}.{attribute}", weight


def _held_by(attribute: AttributeProto, *, floats: bool) -> Iterator[StoredWeight]:
    if attribute.HasField("t"):
        yield attribute.t
    if attribute.HasField("sparse_tensor"):
        yield attribute.sparse_tensor
    yield from attribute.tensors
    yield from attribute.sparse_tensors
    if floats and (attribute.floats or attribute.HasField("f")):
        yield attribute


def _holds_weights(
    node: NodeProto, attribute: AttributeProto, parameters: Container[_Parameter]
) -> bool:
    """Classical models keep weights in lists of floats. Most other floats are settings."""
    if node.domain == _CLASSICAL:
        is_list = bool(attribute.floats) or attribute.type == AttributeProto.FLOATS
        return is_list or is_threshold(attribute.name)
    return node.op_type == "Constant" or (function_id(node), attribute.name) in parameters


def _weight_parameters(model: ModelProto) -> set[_Parameter]:
    """The attributes whose floats become weights, in their function or in one that it calls."""
    uses = [
        ((function_id(function), attribute.ref_attr_name), node, attribute)
        for function in model.functions
        for node in walk_nodes(function)
        for attribute in node.attribute
        if attribute.ref_attr_name
    ]
    found: set[_Parameter] = set()
    while new := {key for key, node, use in uses if _holds_weights(node, use, found)} - found:
        found |= new
    return found


def packed_bytes(element_type: int, shape: Sequence[int]) -> int:
    """How many bytes ONNX gives a tensor. Types of under eight bits share their bytes."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    narrow = re.match(r"(?:float|u?int)([246])(_|$)", dtype.name)
    return math.ceil(math.prod(shape) * (int(narrow[1]) if narrow else 8 * dtype.itemsize) / 8)
