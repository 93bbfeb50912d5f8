"""The one walker of ONNX protos: through subgraphs and local functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

# A local function's domain, name and overload.
FunctionId = tuple[str, str, str]


def function_id(proto: FunctionProto | NodeProto) -> FunctionId:
    """What identifies a function, or the function that a node would call."""
    name = proto.name if isinstance(proto, FunctionProto) else proto.op_type
    return proto.domain, name, proto.overload


def graphs_in(attribute: AttributeProto) -> Iterable[GraphProto]:
    """The graphs that one attribute holds."""
    return [attribute.g] if attribute.HasField("g") else attribute.graphs


def walk(*roots: GraphProto | FunctionProto) -> Iterator[GraphProto | FunctionProto | NodeProto]:
    """Each root, then its nodes in the file's order, each followed by what is nested in it."""
    for root in roots:
        yield root
        for node in root.node:
            yield node
            for attribute in node.attribute:
                yield from walk(*graphs_in(attribute))


def walk_nodes(*roots: GraphProto | FunctionProto) -> Iterator[NodeProto]:
    """Every node in these graphs or functions, however deeply it is nested."""
    return (part for part in walk(*roots) if isinstance(part, NodeProto))


def axis_names(graph: GraphProto) -> dict[str, tuple[str | None, ...]]:
    """The names that a graph declares for the axes of its tensors."""
    return {
        value.name: tuple(
            None if dim.dim_param.startswith("unk__") else dim.dim_param or None
            for dim in value.type.tensor_type.shape.dim
        )
        for value in (*graph.value_info, *graph.input, *graph.output)
    }
