"""What a graph does with an input, as far as that limits the values that make sense for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from onnx import GraphProto, NodeProto

from ..onnx.operators import operator_of
from ..onnx.protos import walk
from ..onnx.traits import Operator, Trait
from ..onnx.weights import initializers
from .axes import Dim


class Consumers:
    def __init__(self, graph: GraphProto, input_shapes: Mapping[str, Sequence[int]]) -> None:
        self._uses: dict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        self._shapes: dict[str, Sequence[Dim]] = {}
        self._same_shape_as: dict[str, str] = {}
        for part in walk(graph):
            if isinstance(part, NodeProto):
                self._add_node(part)
                continue
            for info in part.value_info:
                self._shapes[info.name] = [d.dim_value for d in info.type.tensor_type.shape.dim]
            if isinstance(part, GraphProto):
                self._shapes.update((name, weight.dims) for name, weight in initializers(part))
        self._shapes.update(input_shapes)

    def index_limit(self, name: str) -> int | None:
        """The size of the smallest table that `name` indexes; None if it is no index."""
        limits = []
        for node, position in self._reached(name):
            for table, axis in (rest for p, *rest in _operator(node).indices if p == position):
                axis = next((a.i for a in node.attribute if a.name == "axis"), axis)
                limits.append(self._size("".join(node.input[table : table + 1]), axis))
        return min(limits, default=None)

    def needs_positive(self, name: str) -> bool:
        return any(_operator(node).has(Trait.NEEDS_POSITIVE) for node, _ in self._reached(name))

    def _add_node(self, node: NodeProto) -> None:
        for position, name in enumerate(node.input):
            self._uses[name].append((node, position))
        if _operator(node).has(Trait.RECODES) and node.input and node.output:
            self._same_shape_as[node.output[0]] = node.input[0]
        elif node.op_type == "Constant" and node.output:
            self._shapes.update((node.output[0], a.t.dims) for a in node.attribute if a.t.dims)

    def _size(self, table: str, axis: int) -> int:
        """The size of an axis; 1 where it is unknown, as 0 is the one index that always fits."""
        seen = set()
        while table not in self._shapes and table in self._same_shape_as and table not in seen:
            seen.add(table)
            table = self._same_shape_as[table]
        shape = self._shapes.get(table, ())
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) and size > 0 else 1

    def _reached(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        pending, seen = [name], {name}
        while pending:
            for node, position in self._uses[pending.pop()]:
                yield node, position
                operator = _operator(node)
                if position in operator.moves or (position == 0 and operator.has(Trait.CAST)):
                    pending += [output for output in node.output if output not in seen]
                    seen.update(node.output)


def _operator(node: NodeProto) -> Operator:
    return operator_of(node.domain, node.op_type)
