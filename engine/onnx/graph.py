"""A graph ready to step: nodes in dependency order, each knowing its opset and what it reads."""

from __future__ import annotations

import heapq
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper
from onnx.numpy_helper import to_array

from ..errors import ModelError
from .address import Address, Kind
from .file import OnnxFile
from .metadata import module_of
from .operators import operator_of
from .traits import Operator, Trait
from .weights import initializers

# The dense tensors that a graph and those around it store, by name.
_Stored: TypeAlias = ChainMap[str, TensorProto]


@dataclass(frozen=True, eq=False)
class Node:
    """One node of a graph. Absent inputs and outputs are "", and so is the standard domain."""

    key: str  # unique in the model, and the same on every call of a function
    name: str  # its own, or else its first output's
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    opsets: Mapping[str, int]
    proto: NodeProto
    operator: Operator  # its row of the table of traits
    subgraphs: Mapping[str, Graph] = field(default_factory=dict)
    # The positions of the inputs that no feed can change. Set only in models that prepack any.
    constant_inputs: frozenset[int] = frozenset()

    @classmethod
    def of(cls, proto: NodeProto, opsets: Mapping[str, int], key: str = "") -> Node:
        """A node without its subgraphs."""
        return cls(
            key=key,
            name=_text(proto.name or next(filter(None, proto.output), proto.op_type)),
            op_type=_text(proto.op_type),
            domain=standard_domain(proto.domain),
            inputs=tuple(proto.input),
            outputs=tuple(proto.output),
            opsets=opsets,
            proto=proto,
            operator=operator_of(proto.domain, proto.op_type),
        )

    @property
    def opset(self) -> int:
        return self.opsets.get(self.domain, 1)

    @property
    def standard_op(self) -> str:
        """Its operator's name, or "" for one of another domain, which may only be a namesake."""
        return "" if self.domain else self.op_type

    @property
    def is_constant(self) -> bool:
        return self.standard_op == "Constant"

    @property
    def hides_subgraphs(self) -> bool:
        """Whether its own kernel runs its subgraphs, as BeamSearch's does, out of our sight."""
        return bool(self.subgraphs) and not self.has(Trait.CONTROL_FLOW)

    @property
    def is_foldable(self) -> bool:
        """Whether onnxruntime's optimiser makes constants of its outputs."""
        if self.subgraphs or self.has(Trait.RANDOM) or self.op_type == "DequantizeLinear":
            return False
        return all(index in self.constant_inputs for index, name in enumerate(self.inputs) if name)

    def has(self, *traits: Trait) -> bool:
        """Whether its operator has any of these traits."""
        return self.operator.has(*traits)

    @cached_property
    def address(self) -> Address:
        """Its address, as if it ran once and in the main graph."""
        module = module_of(self.proto, self.name)
        return Address(Kind.NODE, self.key, self.name, self.op_type, module)

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and the outer names that its subgraphs use."""
        captured = [name for graph in self.subgraphs.values() for name in graph.captures]
        return tuple(dict.fromkeys(filter(None, [*self.inputs, *captured])))

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute's value, with strings decoded and tensors as arrays."""
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                if attribute.type == AttributeProto.STRINGS:
                    return [_text(item) for item in value]
                if attribute.type == AttributeProto.STRING:
                    return _text(value)
                return to_array(value) if attribute.type == AttributeProto.TENSOR else value
        return default

    def __repr__(self) -> str:
        return self._spelt

    @cached_property
    def _spelt(self) -> str:
        return str(self.address)


@dataclass(frozen=True, eq=False)
class Graph:
    """A main graph, a subgraph or a function's body, with its nodes in dependency order."""

    key: str
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    weights: Mapping[str, TensorProto | SparseTensorProto]
    captures: tuple[str, ...]  # names read from the enclosing graphs
    proto: GraphProto

    @cached_property
    def last_uses(self) -> tuple[tuple[str, ...], ...]:
        """For each node, the names that nothing needs after it."""
        last = {
            name: index
            for index, node in enumerate(self.nodes)
            for name in (*node.outputs, *node.reads)
        }
        dead: list[list[str]] = [[] for _ in self.nodes]
        for name in last.keys() - self.outputs:
            dead[last[name]].append(name)
        return tuple(map(tuple, dead))

    def walk(self) -> Iterator[Graph]:
        """This graph and all those nested in it."""
        yield self
        for node in self.nodes:
            for graph in node.subgraphs.values():
                yield from graph.walk()


def build_graph(
    proto: GraphProto,
    opsets: Mapping[str, int],
    file: OnnxFile,
    key: str,
    given_constants: Iterable[str] = (),
) -> Graph:
    """`given_constants` names the inputs of a function that its call gives constants for."""
    graph = _graph(proto, opsets, file, key, ChainMap())
    nodes = (node for inner in graph.walk() for node in inner.nodes)
    if not (file.proto.functions or any(node.has(Trait.PREPACKS) for node in nodes)):
        return graph
    # From IR version 4, a weight that is also an input is only a default.
    return _with_constants(graph, set(given_constants), defaults_vary=file.proto.ir_version >= 4)


def _with_constants(graph: Graph, known: set[str], *, defaults_vary: bool) -> Graph:
    """The graph with `constant_inputs` set on its nodes. `known` holds the outer constants."""
    known = known | (graph.weights.keys() - (graph.inputs if defaults_vary else ()))
    nodes = []
    for node in graph.nodes:
        positions = frozenset(index for index, name in enumerate(node.inputs) if name in known)
        if positions or node.subgraphs:
            inner = {
                name: _with_constants(
                    body, known.intersection(body.captures), defaults_vary=defaults_vary
                )
                for name, body in node.subgraphs.items()
            }
            node = replace(node, constant_inputs=positions, subgraphs=inner)
        if node.is_foldable:
            known.update(filter(None, node.outputs))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _graph(
    proto: GraphProto, opsets: Mapping[str, int], file: OnnxFile, key: str, outer: _Stored
) -> Graph:
    weights = dict(initializers(proto))
    constants = (node for node in proto.node if node.op_type == "Constant" and node.output)
    values = {n.output[0]: a.t for n in constants for a in n.attribute if a.name == "value"}
    stored = outer.new_child(values | {tensor.name: tensor for tensor in proto.initializer})
    nodes = [_node(node, opsets, file, f"{key}{i}", stored) for i, node in enumerate(proto.node)]
    inputs = tuple(value.name for value in proto.input)
    outputs = tuple(value.name for value in proto.output)
    own = {*inputs, *weights, *(name for node in nodes for name in node.outputs)}
    used = [*(name for node in nodes for name in node.reads), *outputs]
    captures = tuple(dict.fromkeys(name for name in used if name not in own))
    return Graph(key, _sorted(nodes, file.label), inputs, outputs, weights, captures, proto)


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _node(
    proto: NodeProto, opsets: Mapping[str, int], file: OnnxFile, key: str, stored: _Stored
) -> Node:
    # A Constant's tensor is read as a weight is; any other must travel with its node.
    if proto.op_type != "Constant" and any(a.t.external_data for a in proto.attribute):
        original, proto = proto, NodeProto()
        proto.CopyFrom(original)
        for attribute in proto.attribute:
            if attribute.t.external_data:
                attribute.t.CopyFrom(file.inline(attribute.t))
    node = Node.of(proto, opsets, key)
    graphs = {
        attribute.name: _graph(attribute.g, opsets, file, f"{key}/{attribute.name}/", stored)
        for attribute in proto.attribute
        if attribute.HasField("g")
    }
    node = replace(node, subgraphs=graphs) if graphs else node
    return replace(node, proto=_sealed(node, file, stored)) if node.hides_subgraphs else node


def _sealed(node: Node, file: OnnxFile, stored: _Stored) -> NodeProto:
    """The node with every weight of its subgraphs inside it, outer ones too, to run by itself."""
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    for attribute in proto.attribute:
        if (graph := node.subgraphs.get(attribute.name)) is not None:
            for name in filter(stored.__contains__, graph.captures):
                attribute.g.initializer.append(stored[name])
                attribute.g.initializer[-1].name = name
            file.inline_all(attribute.g)
    return proto


def _sorted(nodes: list[Node], label: str) -> tuple[Node, ...]:
    """Dependency order, as close to the file's own as it can be."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if producers.setdefault(name, index) != index:
                raise ModelError(f"{label}: more than one node writes {name!r}")
    waiting = [{producers[name] for name in node.reads if name in producers} for node in nodes]
    consumers = defaultdict(list)
    for index, sources in enumerate(waiting):
        for source in sources:
            consumers[source].append(index)
    ready = [index for index, sources in enumerate(waiting) if not sources]
    order = []
    while ready:
        done = heapq.heappop(ready)
        order.append(nodes[done])
        for index in consumers[done]:
            waiting[index].remove(done)
            if not waiting[index]:
                heapq.heappush(ready, index)
    if len(order) < len(nodes):
        stuck = next(node for node, sources in zip(nodes, waiting, strict=True) if sources)
        raise ModelError(f"{label}: the graph has a cycle, which {stuck!r} waits for")
    return tuple(order)


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")
