"""What a graph does with an input, as far as that limits the values that make sense for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from onnx import GraphProto, NodeProto

from nanscope.engine.models.axes import Dim
from nanscope.engine.onnx.protos import walk
from nanscope.engine.onnx.weights import initializers

# Operators whose output holds the values of their first input, moved or converted.
_CARRIERS = frozenset(
    {"Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"}
    | {"Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
_KEEPS_SHAPE = frozenset({"Cast", "DequantizeLinear", "Identity", "QuantizeLinear"})
_NEEDS_POSITIVE = frozenset({"Log", "Sqrt"})

# (operator, position of the indices) → (position of the table, its axis unless an attribute says)
_LOOKUPS = {
    ("Gather", 1): (0, 0),
    ("GatherBlockQuantized", 1): (0, 0),
    ("GatherElements", 1): (0, 0),
    ("ScatterElements", 1): (0, 0),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
}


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
            if (node.op_type, position) in _LOOKUPS:
                table, axis = _LOOKUPS[node.op_type, position]
                axis = next((a.i for a in node.attribute if a.name == "axis"), axis)
                limits.append(self._size("".join(node.input[table : table + 1]), axis))
        return min(limits, default=None)

    def needs_positive(self, name: str) -> bool:
        return any(node.op_type in _NEEDS_POSITIVE for node, _ in self._reached(name))

    def _add_node(self, node: NodeProto) -> None:
        for position, name in enumerate(node.input):
            self._uses[name].append((node, position))
        if node.op_type in _KEEPS_SHAPE and node.input and node.output:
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
                if node.op_type in _CARRIERS and (position == 0 or node.op_type == "Concat"):
                    pending += [output for output in node.output if output not in seen]
                    seen.update(node.output)
