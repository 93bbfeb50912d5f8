"""The outline of an ONNX model, with its subgraphs and the calls of its functions as groups."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TypeAlias

from onnx import AttributeProto, TensorProto, helper

from ..errors import ModelError
from ..onnx.address import Address, Kind
from ..onnx.graph import Graph, Node
from ..onnx.model import Model
from ..wording import figure, some
from .outline import Outline, OutlineNode, module_path

_FEW_INPUTS = 4  # more of them get a group of their own
_VALUES_SHOWN = 8
_LONGEST_TEXT = 200
# Calls can multiply without end in a branch that never runs. Past these, a call stays one node.
_MOST_NODES, _DEEPEST = 200_000, 64

_Scope: TypeAlias = ChainMap[str, int]  # the position of the node that gives each tensor


def outline_of(
    model: Model, inlined: Graph | None = None, within: Mapping[Node, tuple[str, ...]] | None = None
) -> Outline:
    """An unmarked outline. For a graph whose calls are `inlined`, `within` says where they were."""
    graph = inlined or model.graph
    outliner = _Outliner(model, within or {})
    fed = [name for name in graph.inputs if name not in graph.weights]
    path = ("inputs",) if len(fed) > _FEW_INPUTS else ()
    outliner.nodes += [OutlineNode(Address(Kind.INPUT, x, x), path, outputs=(x,)) for x in fed]
    outliner.add_graph(graph, ChainMap({name: i for i, name in enumerate(fed)}), (), (), ())
    return Outline(tuple(outliner.nodes))


class _Outliner:
    def __init__(self, model: Model, within: Mapping[Node, tuple[str, ...]]) -> None:
        self.nodes: list[OutlineNode] = []
        self._model, self._within = model, within
        self._module_path = cache(module_path)

    def add_graph(
        self,
        graph: Graph,
        scope: _Scope,
        within: tuple[str, ...],
        around: tuple[str, ...],
        owner_module: tuple[str, ...],
    ) -> list[int]:
        """Add a graph's nodes inside the groups `around`. Returns those that give its outputs."""
        start = len(self.nodes)

        def load(names: Iterable[str]) -> None:
            for name in names:
                if name in graph.weights and name not in scope.maps[0]:
                    address = Address(Kind.INITIALIZER, graph.key + name, name, within=within)
                    scope[name] = len(self.nodes)
                    self.nodes.append(OutlineNode(address, around, (), (name,), (), True))

        for node in graph.nodes:
            load(node.reads)
            inside = self._within.get(node, within)
            module = self._module_path(node.address.module)
            path = around + inside[len(within) :] + _without(owner_module, module)
            self._add_node(node, scope, inside, path, module)
        load(graph.outputs)
        results = _positions(graph.outputs, scope)
        load(graph.weights)
        self._move_stored_to_readers(start)
        return results

    def _add_node(
        self,
        node: Node,
        scope: _Scope,
        within: tuple[str, ...],
        path: tuple[str, ...],
        module: tuple[str, ...],
    ) -> None:
        sources = _positions(node.inputs, scope)
        if bodies := self._bodies(node, within):
            path += (f"{node.name.rpartition('/')[2] or node.name} ({node.op_type})",)
            sources = sources if node.subgraphs else []
        for title, body in bodies.items():
            pairs = zip(body.inputs, node.inputs, strict=False)
            given = {inner: scope[outer] for inner, outer in pairs if outer in scope}
            inner_scope = scope.new_child(given) if node.subgraphs else ChainMap(given)
            around = (*path, title) if len(bodies) > 1 else path
            sources += self.add_graph(body, inner_scope, (*within, node.name), around, module)
        outputs = tuple(filter(None, node.outputs))
        scope.update(dict.fromkeys(outputs, len(self.nodes)))
        address = node.address._replace(within=within) if within else node.address
        attributes = () if node.is_constant else _attributes(node)
        unique = tuple(dict.fromkeys(sources))
        self.nodes.append(OutlineNode(address, path, unique, outputs, attributes, node.is_constant))

    def _bodies(self, node: Node, within: Sequence[str]) -> Mapping[str, Graph]:
        if not self._model.functions or len(self.nodes) > _MOST_NODES or len(within) > _DEEPEST:
            return node.subgraphs
        try:
            body = self._model.function_body(node)
        except ModelError:  # a run that comes to the call will say so
            body = None
        return node.subgraphs if body is None else {"": body}

    def _move_stored_to_readers(self, start: int) -> None:
        """A stored tensor belongs to the group of the first node that reads it."""
        moved = set()
        for node in self.nodes[start:]:
            for source in node.sources:
                if source >= start and source not in moved and self.nodes[source].is_stored:
                    moved.add(source)
                    self.nodes[source] = self.nodes[source]._replace(path=node.path)


def _positions(names: Iterable[str], scope: _Scope) -> list[int]:
    return [scope[name] for name in names if name in scope]


def _without(prefix: tuple[str, ...], path: tuple[str, ...]) -> tuple[str, ...]:
    return path[len(prefix) :] if path[: len(prefix)] == prefix else path


def _attributes(node: Node) -> tuple[tuple[str, str], ...]:
    shown = (one for one in node.proto.attribute if not one.HasField("g"))
    return tuple((str(one.name), _spelt(node, one)[:_LONGEST_TEXT]) for one in shown)


def _spelt(node: Node, attribute: AttributeProto) -> str:
    if attribute.HasField("t"):
        return f"a tensor of shape {list(attribute.t.dims)}"
    if attribute.HasField("i") and (node.standard_op, attribute.name) == ("Cast", "to"):
        known = attribute.i in TensorProto.DataType.values()
        return str(TensorProto.DataType.Name(attribute.i)).lower() if known else str(attribute.i)
    if values := attribute.ints or attribute.floats or attribute.strings:
        first = [_scalar(value) for value in values[:_VALUES_SHOWN]]
        return f"[{some(first, _VALUES_SHOWN, total=len(values))}]"
    scalars = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING)
    is_scalar = attribute.type in scalars and not attribute.ref_attr_name
    return _scalar(helper.get_attribute_value(attribute)) if is_scalar else "…"


def _scalar(value: float | bytes) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return figure(value, 6) if isinstance(value, float) else str(value)
