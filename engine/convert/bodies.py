"""Collecting a converted graph's nodes, and putting them together once every type is decided."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from ..onnx.graph import Graph
from .schemas import element, is_known, tensor_of
from .scope import Scope, TensorPlan, store, stored_as
from .weights import ConvertingFile


class Body:
    """The converted nodes of one graph, which wait until all its tensors have their types."""

    def __init__(self, graph: Graph, scope: Scope) -> None:
        self.graph = graph
        self.scope = scope
        self.nodes: list[tuple[NodeProto, list[TensorPlan]]] = []
        self.results: list[TensorPlan] = []
        self.inner: list[tuple[GraphProto, Body]] = []  # subgraphs, and where each goes
        values = (*graph.proto.value_info, *graph.proto.output)
        self._declared = {value.name: value.type for value in values if is_known(value.type)}

    def declared(self, name: str) -> TypeProto:
        """What the file says of a tensor's type, without the shape, which may be stale."""
        kind = self._declared.get(name, TypeProto())
        return tensor_of(element(kind)) if element(kind) else kind

    def append(self, node: NodeProto, made: Sequence[TensorPlan]) -> None:
        """Add a node, with the tensors that it makes."""
        for tensor in made:
            tensor.producer = node
        self.nodes.append((node, [self.scope.add(tensor) for tensor in made if tensor.name]))

    def outputs(self) -> list[TensorPlan]:
        """The tensors that the graph returns."""
        return [self.scope.find(name) for name in self.graph.outputs]

    def add_output(self, tensor: TensorPlan, element_type: int) -> None:
        """Make the graph's next output hold `tensor`, in the given type if it is a float."""
        if tensor.is_float and self.scope.tensors.get(tensor.name) is not tensor:
            # It belongs to an enclosing graph, where its name means another type.
            name = self.scope.version_name(tensor, element_type)
            node = helper.make_node("Identity", [tensor.name], [name], name)
            self.scope.read(node, 0, element_type)
            tensor = TensorPlan(name, tensor.declared, element_type)
            self.append(node, [tensor])
        if tensor.is_float:
            tensor.output_type = element_type
        self.results.append(tensor)


def assemble(body: Body, result: GraphProto, file: ConvertingFile, default: int) -> None:
    """Fill `result` with the graph. `default` is the type of the constants that nothing reads."""
    source, tensors = body.graph.proto, body.scope.tensors
    copy_fields(source, result, but=("node", "initializer", "sparse_initializer"))
    for tensor in tensors.values():
        body.scope.settle(tensor, file, default)
    # Only now do subgraphs know under which names they read this graph's tensors.
    for place, inner in body.inner:
        place.Clear()
        assemble(inner, place, file, default)
    for name, weight in body.graph.weights.items():
        if tensors[name].is_float:
            weight = stored_as(weight, file, tensors[name].new_type)
        if isinstance(weight, TensorProto):
            result.initializer.add().CopyFrom(weight)
        else:
            result.sparse_initializer.add().CopyFrom(weight)
    nodes = list(body.scope.outer_casts.values())
    nodes += [
        node for tensor in tensors.values() if not tensor.producer for node in tensor.inserted
    ]
    for node, made in body.nodes:
        nodes.append(node)
        for tensor in made:
            changed = tensor.is_float and tensor.new_type != element(tensor.declared)
            if changed and tensor.constant is not None:
                store(node, tensor, file, tensor.new_type)
            nodes += tensor.inserted
    for node in nodes:
        result.node.add().CopyFrom(node)
    for value, tensor in zip(result.output, body.results, strict=False):
        value.name = tensor.name
    for value in (*result.input, *result.value_info, *result.output):
        _declare(value, tensors.get(value.name))


def copy_fields(source: Any, target: Any, *, but: Collection[str]) -> None:
    """Copy a message without some of its fields, which may be too large to copy in vain."""
    for field, value in source.ListFields():
        if field.name in but:
            continue
        if hasattr(value, "extend"):
            getattr(target, field.name).extend(value)
        else:
            setattr(target, field.name, value)


def _declare(value: ValueInfoProto, tensor: TensorPlan | None) -> None:
    if tensor is not None and tensor.is_float and not value.type.HasField("sparse_tensor_type"):
        value.type.tensor_type.elem_type = tensor.output_type or tensor.new_type
