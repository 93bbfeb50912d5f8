"""A loaded model: its main graph, its local functions and the way to its weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, EncodeError
from numpy.typing import NDArray
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    shape_inference,
)
from onnx.checker import ValidationError

from ..access import ANY_FILE, AccessPolicy, PathLike
from ..errors import FileError, ModelError, UsageError
from .file import OnnxFile, open_onnx
from .graph import Graph, Node, build_graph, standard_domain
from .protos import axis_names, function_id, walk_nodes
from .weights import stored_tensors


class Model:
    """A loaded model. On disk, its `proto` lacks the large weights, and `file.whole()` has them."""

    def __init__(self, file: OnnxFile) -> None:
        self.file = file
        self.proto = file.proto
        self.path: Path | None = file.path
        self.label = file.label
        self.opsets = _opsets(self.proto.opset_import)
        self.graph = build_graph(self.proto.graph, self.opsets, file, "")
        self.functions = {function_id(function): function for function in self.proto.functions}
        self._bodies: dict[tuple[Any, ...], Graph] = {}
        if self.graph.captures:
            name = self.graph.captures[0]
            raise ModelError(f"{self.label}: {name!r} is used, but nothing produces it")
        if not self.graph.outputs:
            raise ModelError(f"{self.label} has no outputs")

    def with_proto(self, proto: ModelProto) -> Model:
        """An edited copy of `proto` as a model, whose weights are still found on disk."""
        return Model(self.file.with_proto(proto))

    def runtime_source(self) -> str | bytes:
        """What onnxruntime should load. Only by path does it follow Hugging Face cache links."""
        if self.path is not None and not self.file.edited:
            return str(self.path)
        return bytes((self.file.whole() if self.path else self.proto).SerializeToString())

    def read(self, tensor: TensorProto | SparseTensorProto) -> NDArray[Any]:
        """A weight, fit for any kernel: data inside a protobuf may start on any byte."""
        return np.require(self.file.read(tensor), requirements="A")

    def output_type(self, body: Graph, output: int) -> TypeProto:
        """The type of a subgraph's output: as declared, with what inference adds to that."""
        inferred: TypeProto = self._inferred.get(body.key, body).proto.output[output].type
        return inferred

    @cached_property
    def axis_names(self) -> dict[str, tuple[str | None, ...]]:
        return axis_names(self.proto.graph)

    @cached_property
    def _inferred(self) -> dict[str, Graph]:
        try:
            proto = shape_inference.infer_shapes(self.proto)
        except (shape_inference.InferenceError, ValidationError, EncodeError, ValueError):
            return {}
        inferred = build_graph(proto.graph, self.opsets, self.file, "")
        return {graph.key: graph for graph in inferred.walk()}

    def function_body(self, call: Node) -> Graph | None:
        """The body of the local function that a node calls, with the call's attributes put in."""
        identity = function_id(call.proto)
        function = self.functions.get(identity)
        if function is None:
            return None
        constants = [name for i, name in enumerate(function.input) if i in call.constant_inputs]
        attributes = (attribute.SerializeToString() for attribute in call.proto.attribute)
        key = (*identity, tuple(constants), *attributes)
        if key not in self._bodies:
            opsets = {**self.opsets, **_opsets(function.opset_import)}
            prefix = ":".join(identity) + "/"
            body = build_graph(_bind(function, call), opsets, self.file, prefix, constants)
            if body.captures:
                raise ModelError(f"function {function.name} uses {body.captures[0]!r} unset")
            self._bodies[key] = body
        return self._bodies[key]


def load_model(source: PathLike | bytes | ModelProto, policy: AccessPolicy = ANY_FILE) -> Model:
    """Load a model from a path, its bytes or a ModelProto."""
    if isinstance(source, ModelProto):
        file = OnnxFile(source)
    elif isinstance(source, bytes):
        try:
            file = OnnxFile(ModelProto.FromString(source))
        except DecodeError as error:
            raise FileError("these bytes are not an ONNX model, or are truncated") from error
    elif isinstance(source, str) or hasattr(source, "__fspath__"):
        file = open_onnx(source, policy)
    else:
        raise UsageError(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")
    # onnxruntime opens external data by itself, so all of it must pass the policy first.
    for tensor in stored_tensors(file.proto):
        if tensor.data_location == TensorProto.EXTERNAL:
            file.extent(tensor)
    return Model(file)


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {standard_domain(opset.domain): opset.version for opset in imports}


def _bind(function: FunctionProto, call: Node) -> GraphProto:
    body = GraphProto(name=function.name, node=function.node, value_info=function.value_info)
    for name in function.input:
        body.input.add(name=name)
    for name in function.output:
        body.output.add(name=name)
    given = {a.name: a for a in (*function.attribute_proto, *call.proto.attribute)}
    for node in list(walk_nodes(body)):  # a graph that the call passes in is not the body's
        _resolve_references(node, given)
    return body


def _resolve_references(node: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    for index in reversed(range(len(node.attribute))):
        attribute = node.attribute[index]
        if attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[index]
