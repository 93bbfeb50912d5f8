"""A model with its functions inlined, so that every tensor has a name of its own."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, replace

from onnx import SparseTensorProto, TensorProto, helper

from ...errors import ModelError
from ...execution.stepper import MAX_NESTING, constant_value
from ...models.signature import declared_dtypes
from ...naming import UniqueNames
from ...onnx.graph import Graph, Node
from ...onnx.model import Model
from ...tensors.values import Value


@dataclass(frozen=True, slots=True)
class Position:
    """Where a node stands in a flat model."""

    index: int  # in execution order; a node comes after those in its subgraphs
    top: int  # the position, in the main graph, of the node that is or holds it
    scope: tuple[Graph, ...]  # the subgraphs around it, outermost first
    owners: tuple[Node, ...]  # the nodes that run those subgraphs


class FlatModel:
    """A model with its functions inlined, and an index of its nodes, tensors and weights.

    A tensor in a function is called "call/name", and a name used again is numbered: "name#2".
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        inliner = _Inliner(model)
        self.graph = inliner.main()
        self.within = inliner.within
        self.declared_dtypes = inliner.declared_dtypes
        self.positions: dict[Node, Position] = {}
        self.body_inputs: dict[str, tuple[Graph, ...]] = {}  # each with its scope
        for top, node in enumerate(self.graph.nodes):
            self._visit(node, top, (), ())
        self.producers = {name: node for node in self.positions for name in node.outputs if name}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.positions:
            for name in dict.fromkeys(node.inputs):
                self.readers[name].append(node)
        self.weights: dict[str, TensorProto | SparseTensorProto] = {
            name: weight for graph in self.graph.walk() for name, weight in graph.weights.items()
        }

    def is_stored(self, name: str) -> bool:
        """Whether a tensor is a weight or a Constant's value."""
        node = self.producers.get(name)
        return name in self.weights if node is None else node.is_constant

    def stored(self, name: str) -> Value:
        """The values of a weight or a Constant."""
        if name in self.producers:
            return constant_value(self.model, self.producers[name])
        return self.model.read(self.weights[name])

    def scope_of(self, name: str) -> tuple[Graph, ...]:
        """The subgraphs around a tensor, outermost first."""
        node = self.producers.get(name)
        return self.body_inputs.get(name, ()) if node is None else self.positions[node].scope

    def loop_depth(self, node: Node) -> int:
        """How many loops lie around a node."""
        return sum(owner.op_type != "If" for owner in self.positions[node].owners)

    def part(self, wanted: Iterable[str], is_given: Callable[[str], bool]) -> Graph:
        """The nodes that compute `wanted`, across subgraphs, as a graph of their own.

        It stops at tensors that are given, and has those as its inputs.
        """
        outputs = tuple(wanted)
        seen, waiting = set(outputs), list(outputs)
        nodes: set[Node] = set()
        inputs = []
        while waiting:
            name = waiting.pop()
            node = self.producers.get(name)
            if name not in outputs and is_given(name):
                inputs.append(name)
            elif node is not None:
                nodes.add(node)
                fresh = [read for read in node.reads if read not in seen]
                seen.update(fresh)
                waiting += fresh
            elif name not in self.weights:
                inputs.append(name)
        ordered = tuple(sorted(nodes, key=lambda node: self.positions[node].index))
        return replace(
            self.graph, nodes=ordered, inputs=tuple(inputs), outputs=outputs, weights=self.weights
        )

    def _visit(
        self, node: Node, top: int, scope: tuple[Graph, ...], owners: tuple[Node, ...]
    ) -> None:
        for graph in node.subgraphs.values():
            self.body_inputs |= dict.fromkeys(graph.inputs, (*scope, graph))
            for inner in graph.nodes:
                self._visit(inner, top, (*scope, graph), (*owners, node))
        self.positions[node] = Position(len(self.positions), top, scope, owners)


_Names = MutableMapping[str, str]


class _Inliner:
    def __init__(self, model: Model) -> None:
        self.within: dict[Node, tuple[str, ...]] = {}  # the names of enclosing nodes and calls
        self.declared_dtypes: dict[str, str] = {}
        self._model = model
        self._names = UniqueNames()

    def main(self) -> Graph:
        return self._graph(self._model.graph, {"": ""}, "", ())

    def _graph(self, graph: Graph, outer: _Names, prefix: str, within: tuple[str, ...]) -> Graph:
        own = {name: self._names.fresh(prefix + name) for name in _defined(graph)}
        names = ChainMap(own, outer)
        declared = declared_dtypes((*graph.proto.value_info, *graph.proto.output))
        self.declared_dtypes |= {own[name]: declared[name] for name in own.keys() & declared}
        return replace(
            graph,
            nodes=tuple(self._nodes(graph, names, prefix, within)),
            inputs=tuple(names[name] for name in graph.inputs),
            outputs=tuple(names[name] for name in graph.outputs),
            weights={names[name]: weight for name, weight in graph.weights.items()},
            captures=tuple(names[name] for name in graph.captures if names[name]),
        )

    def _nodes(
        self, graph: Graph, names: _Names, prefix: str, within: tuple[str, ...]
    ) -> Iterator[Node]:
        if len(within) > MAX_NESTING:
            raise ModelError(
                f"{self._model.label}: subgraphs and calls are nested more than {MAX_NESTING} deep"
            )
        for original in graph.nodes:
            inner = (*within, original.name)
            node = replace(
                original,
                inputs=tuple(names[name] for name in original.inputs),
                outputs=tuple(names[name] for name in original.outputs),
                subgraphs={
                    attribute: self._graph(subgraph, names, prefix, inner)
                    for attribute, subgraph in sorted(original.subgraphs.items())
                },
            )
            if (body := self._model.function_body(original)) is not None:
                yield from self._call(node, body, prefix, inner)
            else:
                self.within[node] = within
                yield node

    def _call(
        self, call: Node, body: Graph, prefix: str, within: tuple[str, ...]
    ) -> Iterator[Node]:
        names = dict.fromkeys(("", *body.inputs), "") | dict(
            zip(body.inputs, call.inputs, strict=False)
        )
        results = [pair for pair in zip(body.outputs, call.outputs, strict=False) if pair[1]]
        if len(results) < sum(map(bool, call.outputs)):
            raise ModelError(f"{self._model.label}: {call!r} has more outputs than its function")
        for inner, outer in results:
            names.setdefault(inner, outer)
        prefix = f"{prefix}{call.name}/"
        names |= {
            name: self._names.fresh(prefix + name) for name in _defined(body) if name not in names
        }
        yield from self._nodes(body, names, prefix, within)
        for inner, outer in results:
            if names[inner] != outer:  # the function returns an input, or one tensor twice
                copy = Node.of(helper.make_node("Identity", [names[inner]], [outer]), call.opsets)
                self.within[copy] = within
                yield copy


def _defined(graph: Graph) -> Iterable[str]:
    computed = (name for node in graph.nodes for name in node.outputs if name)
    return dict.fromkeys((*graph.inputs, *graph.weights, *computed))
