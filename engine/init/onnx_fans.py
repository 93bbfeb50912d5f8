"""A weight's fans, read from the ONNX node that uses it. Its shape alone cannot tell them."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from ..onnx.operators import operator_of
from ..onnx.protos import FunctionId, function_id, walk_nodes
from ..onnx.traits import Trait
from .conventions import Fans, WeightUse

Shape = tuple[int, ...]
Readers = dict[str, list[tuple[NodeProto, int]]]


def _out_in(shape: Shape, _: NodeProto) -> Fans:
    """(…, out, in)"""
    return Fans(shape[-1], shape[-2])


def _in_out(shape: Shape, _: NodeProto) -> Fans:
    return Fans(shape[-2], shape[-1])


def _conv(shape: Shape, _: NodeProto) -> Fans:
    kernel = math.prod(shape[2:])
    return Fans(shape[1] * kernel, shape[0] * kernel)


def _conv_transpose(shape: Shape, node: NodeProto) -> Fans:
    return Fans(*reversed(_conv(shape, node)))


def _flag(node: NodeProto, name: str) -> bool:
    return any(attribute.name == name and attribute.i for attribute in node.attribute)


def _left(shape: Shape, node: NodeProto) -> Fans:
    return (_in_out if _flag(node, "transA") else _out_in)(shape, node)


def _right(shape: Shape, node: NodeProto) -> Fans:
    return (_out_in if _flag(node, "transB") else _in_out)(shape, node)


# By operator and the position of the weight among its inputs.
_LAYOUTS: dict[tuple[str, int], Callable[[Shape, NodeProto], Fans]] = {
    **{(op, 0): _left for op in ("MatMul", "Gemm", "FusedMatMul", "FusedGemm")},
    **{(op, 1): _right for op in ("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "MatMulInteger")},
    **{(op, 1): _conv for op in ("Conv", "FusedConv", "DeformConv", "ConvInteger")},
    **{(op, position): _out_in for op in ("RNN", "GRU", "LSTM") for position in (1, 2)},
    ("ConvTranspose", 1): _conv_transpose,
    ("Attention", 1): _in_out,
}
_MAIN_GRAPH = ("", "", "")  # a key that no function has


def find_uses(model: ModelProto, shapes: Mapping[str, Shape]) -> dict[str, WeightUse]:
    """The nearest node, if any, that multiplies by each weight: past casts, transposes, calls."""
    functions = {function_id(function): function for function in model.functions}
    readers = {key: _readers(function) for key, function in functions.items()}
    readers[_MAIN_GRAPH] = _readers(model.graph)
    return {
        weight: use
        for weight, shape in shapes.items()
        if len(shape) >= 2
        and 0 not in shape
        and (use := _follow(weight, shape, functions, readers))
    }


def _follow(
    weight: str,
    shape: Shape,
    functions: Mapping[FunctionId, FunctionProto],
    readers: Mapping[FunctionId, Readers],
) -> WeightUse | None:
    pending = deque([(_MAIN_GRAPH, weight, shape)])
    seen = set()
    while pending:
        scope, name, shape = pending.popleft()
        if (scope, name) in seen:
            continue
        seen.add((scope, name))
        for node, position in readers[scope][name]:
            if (called := function_id(node)) in functions:
                formals = functions[called].input[position : position + 1]
                pending.extend((called, formal, shape) for formal in formals)
            elif layout := _layout(node, position):
                return WeightUse(node.name or node.output[0], node.op_type, layout(shape, node))
            elif position == 0 and (after := _shape_after(node, shape)):
                pending.append((scope, node.output[0], after))
    return None


def _layout(node: NodeProto, position: int) -> Callable[[Shape, NodeProto], Fans] | None:
    # ONNX's own Attention takes keys where onnxruntime's takes its weight.
    if node.op_type == "Attention" and node.domain != "com.microsoft":
        return None
    return _LAYOUTS.get((node.op_type, position))


def _shape_after(node: NodeProto, shape: Shape) -> Shape | None:
    if node.op_type != "Transpose":
        return shape if operator_of(node.domain, node.op_type).has(Trait.RECODES) else None
    axes = list(range(len(shape)))
    order = next((list(a.ints) for a in node.attribute if a.name == "perm"), axes[::-1])
    return tuple(shape[axis] for axis in order) if sorted(order) == axes else None


def _readers(root: GraphProto | FunctionProto) -> Readers:
    readers = defaultdict(list)
    for node in walk_nodes(root):
        for position, name in enumerate(node.input if node.output else ()):
            readers[name].append((node, position))
    return readers
