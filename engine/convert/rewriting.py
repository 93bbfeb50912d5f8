"""Rewriting a model so that each node computes in the precision chosen for it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    helper,
    numpy_helper,
)

from ..errors import ModelError
from ..execution.control_flow import CONTROL_FLOW
from ..execution.stepper import MAX_NESTING, constant_value
from ..naming import UniqueNames
from ..onnx.graph import Graph, Node, standard_domain
from ..onnx.model import Model
from ..onnx.protos import FunctionId, function_id
from ..onnx.traits import Trait
from . import marks
from .bodies import Body, assemble, copy_fields
from .schemas import FLOATS, WIDE, element, is_known, slots_of, tensor_of
from .scope import Scope, TensorPlan, names_beside
from .sizes import size_nodes
from .weights import ConvertingFile

# For the Casts in a model that has no standard operator of its own.
_CAST_OPSET = 13


@dataclass(frozen=True, slots=True)
class _Context:
    """What a main graph or a function's body hands down to the graphs inside it."""

    scope: Scope
    sizes: set[str]
    depth: int = 0
    refusal: str = ""  # why nothing in here may be converted


@dataclass(frozen=True, slots=True)
class _Variant:
    """A function, converted for one combination of attributes and argument types."""

    name: str
    inputs: Sequence[TensorPlan]
    outputs: Sequence[TensorPlan]


class Rewriter:
    """Use it once. `choose` gives a node's precision from its key; `default` is for the rest."""

    def __init__(
        self,
        model: Model,
        file: ConvertingFile,
        choose: Callable[[str], int],
        default: int,
        halved: Collection[str] = (),
    ) -> None:
        self.precisions: dict[Node, int] = {}  # of each node that can change it, in the source
        self.refusals: dict[Node, str] = {}  # why each other float32 node cannot
        self._model = model
        self._file = file
        self._choose = choose
        self._default = default
        self._halved = halved
        self._variants: dict[tuple[Graph, tuple[int, ...], str], _Variant] = {}
        self._functions: dict[FunctionId, list[FunctionProto]] = {}

    def rewrite(self, fed: Collection[str]) -> ModelProto:
        """`fed` names the weights that a caller may replace: they keep their types."""
        source, graph = self._model.proto, self._model.graph
        context = _Context(Scope(names_beside(graph)), size_nodes(graph))
        for value in graph.proto.input:
            if value.name in fed or value.name not in graph.weights:
                context.scope.add(TensorPlan(value.name, value.type, element(value.type)))
        body = self._fill(graph, graph.proto.node, context)
        for tensor in body.outputs():
            body.add_output(tensor, element(tensor.declared))
        result = ModelProto()
        copy_fields(source, result, but=("graph", "functions"))
        assemble(body, result.graph, self._file, self._default)
        for function in source.functions:
            result.functions.extend(self._functions.get(function_id(function), [function]))
        for owner in (result, *result.functions):
            if all(standard_domain(opset.domain) for opset in owner.opset_import):
                owner.opset_import.add(domain="", version=self._model.opsets.get("", _CAST_OPSET))
        return result

    def _fill(self, graph: Graph, written: Sequence[NodeProto], context: _Context) -> Body:
        """Convert a graph's nodes. `written` are those of the file, with attribute references."""
        body = Body(graph, context.scope)
        for name, weight in graph.weights.items():
            if name not in body.scope.tensors:
                values = weight if isinstance(weight, TensorProto) else weight.values
                body.scope.add(TensorPlan(name, tensor_of(values.data_type), constant=weight))
        by_outputs = {tuple(proto.output): proto for proto in written}
        for node in graph.nodes:
            proto = copy.copy(by_outputs.get(node.outputs, node.proto))
            marks.set_source(proto, node.key)
            if (function := self._model.function_body(node)) is not None:
                made = self._call(node, proto, function, context)
            elif node.is_constant:
                made = [self._constant(node)]
            elif node.subgraphs:
                made = self._control(node, proto, body, context)
            else:
                made = self._operator(node, proto, body, context)
            body.append(proto, made)
        return body

    def _precision(self, node: Node, present: int, context: _Context) -> int:
        """What the node is to compute in; 0 leaves it as it is."""
        if not present:
            return 0
        if present == WIDE and (context.refusal or node.key in context.sizes):
            self.refusals[node] = context.refusal or "it computes a size, which must be exact"
            return 0
        if context.refusal:
            return 0
        self.precisions[node] = present
        return self._choose(node.key)

    def _constant(self, node: Node) -> TensorPlan:
        (attribute,) = node.proto.attribute
        if attribute.name == "sparse_value":
            kind = tensor_of(attribute.sparse_tensor.values.data_type)
            return TensorPlan(node.outputs[0], kind, constant=attribute.sparse_tensor)
        value = attribute.t
        if attribute.name != "value":
            value = numpy_helper.from_array(constant_value(self._model, node))
        return TensorPlan(node.outputs[0], tensor_of(value.data_type), constant=value)

    def _operator(
        self, node: Node, proto: NodeProto, body: Body, context: _Context
    ) -> list[TensorPlan]:
        given = [body.scope.find(name).declared for name in node.inputs]
        slots = slots_of(node, given, [body.declared(name) for name in node.outputs])
        if slots.refusal:
            self.refusals[node] = slots.refusal
        precision = self._precision(node, slots.precision, context)
        for name in node.inputs if node.key in self._halved else ():
            body.scope.find(name).halved = True
        for index, kind in enumerate(given):
            wanted = precision if precision and index in slots.inputs else element(kind)
            if index == 0 and node.has(Trait.SHAPE_ONLY):
                body.scope.read(proto, index, 0)
            elif index == 0 and node.has(Trait.CAST) and precision:
                # A Cast takes any type. One that shortens a constant is left to do that itself.
                shortens = precision != WIDE and element(slots.types[0]) != WIDE
                body.scope.read(proto, index, element(kind) if shortens else wanted, exact=False)
            else:
                body.scope.read(proto, index, wanted)
        made = [
            TensorPlan(name, kind, precision if precision and i in slots.outputs else element(kind))
            for i, (name, kind) in enumerate(zip(node.outputs, slots.types, strict=True))
        ]
        if node.operator.type_attribute and made[0].is_float:
            self._set_type(node, proto, node.operator.type_attribute, made[0].new_type)
        return made

    def _set_type(self, node: Node, proto: NodeProto, name: str, element_type: int) -> None:
        value: int | TensorProto = element_type
        if name == "value":
            zero = helper.make_tensor("", WIDE, [1], [0.0])
            filler = next((a.t for a in node.proto.attribute if a.name == name), zero)
            value = self._file.retyped(filler, element_type)
        if not any(attribute.name == name for attribute in proto.attribute):
            proto.attribute.add(name=name)
        attribute = next(attribute for attribute in proto.attribute if attribute.name == name)
        attribute.CopyFrom(helper.make_attribute(name, value))

    def _control(
        self, node: Node, proto: NodeProto, body: Body, context: _Context
    ) -> list[TensorPlan]:
        """Every float that enters or leaves an If, Loop or Scan takes that node's precision."""
        operator = node.standard_op
        if operator not in CONTROL_FLOW:
            context = replace(context, refusal=f"it is part of {node!r}, which is not understood")
        given = [body.scope.find(name).declared for name in node.inputs]
        maps = operator == "SequenceMap"
        precision = 0 if maps or context.refusal else self._choose(node.key)

        def crossing(kind: TypeProto) -> int:
            return precision if precision and element(kind) in FLOATS else element(kind)

        for index, kind in enumerate(given):
            body.scope.read(proto, index, crossing(kind))
        types = [body.declared(name) for name in node.outputs]
        for attribute in proto.attribute:
            if (graph := node.subgraphs.get(attribute.name)) is None:
                continue
            scope = Scope(body.scope.names, body.scope)
            # Loop and Scan pair their last inputs and outputs with their body's last.
            passed = [TypeProto()] * len(graph.inputs) + given
            for place, value in enumerate(graph.proto.input, -len(graph.inputs)):
                kind = value.type if is_known(value.type) else passed[place]
                if maps and kind.HasField("sequence_type"):
                    kind = kind.sequence_type.elem_type
                if value.name not in graph.weights:
                    scope.add(TensorPlan(value.name, kind, crossing(kind)))
            inner = self._fill(graph, attribute.g.node, replace(context, scope=scope))
            for place, tensor in enumerate(inner.outputs(), -len(graph.outputs)):
                inner.add_output(tensor, crossing(tensor.declared))
                if -place <= len(types) and is_known(tensor.declared) and operator in CONTROL_FLOW:
                    kind = tensor.declared
                    types[place] = helper.make_sequence_type_proto(kind) if maps else kind
            attribute.ClearField("ref_attr_name")
            body.inner.append((attribute.g, inner))
        floats = [element(kind) for kind in (*types, *given) if element(kind) in FLOATS]
        if precision and floats:
            self.precisions[node] = floats[0]
        return [
            TensorPlan(n, kind, crossing(kind)) for n, kind in zip(node.outputs, types, strict=True)
        ]

    def _call(
        self, node: Node, proto: NodeProto, graph: Graph, context: _Context
    ) -> list[TensorPlan]:
        """Arguments arrive in the types that the body needs, and results leave as it makes them."""
        given = [context.scope.find(name).declared for name in node.inputs]
        key = (graph, tuple(map(element, given)), context.refusal)
        if key not in self._variants:
            if context.depth >= MAX_NESTING:
                raise ModelError(f"{self._model.label}: {node!r} calls itself, or nests too deep")
            inner = _Context(
                Scope(names_beside(graph)), size_nodes(graph), context.depth + 1, context.refusal
            )
            self._variants[key] = self._variant(node, graph, given, inner)
        variant = self._variants[key]
        proto.op_type = variant.name
        for index, formal in enumerate(variant.inputs[: len(given)]):
            context.scope.read(proto, index, formal.new_type)
        return [
            TensorPlan(name, result.declared, result.new_type)
            for name, result in zip(node.outputs, variant.outputs, strict=False)
        ]

    def _variant(
        self, call: Node, graph: Graph, given: Sequence[TypeProto], context: _Context
    ) -> _Variant:
        identity, declared = function_id(call.proto), self._model.proto.functions
        source = self._model.functions[identity]
        kinds = [*given, *[TypeProto()] * len(graph.inputs)]
        inputs = [
            context.scope.add(TensorPlan(name, kind))
            for name, kind in zip(graph.inputs, kinds, strict=False)
        ]
        body = self._fill(graph, source.node, context)
        outputs = body.outputs()
        for tensor in outputs:
            if tensor.is_float and not tensor.new_type:  # nothing here tells who will read it
                tensor.output_type = tensor.new_type = element(tensor.declared)
        finished = GraphProto()
        assemble(body, finished, self._file, self._default)
        function = FunctionProto(node=finished.node, value_info=finished.value_info)
        copy_fields(source, function, but=("node", "value_info"))
        variants = self._functions.setdefault(identity, [])
        for other in variants:
            function.name = other.name
            if function == other:
                break
        else:
            taken = {f.name for f in declared} - {source.name} | {f.name for f in variants}
            function.name = UniqueNames(taken, "_").fresh(source.name)
            variants.append(function)
        return _Variant(function.name, inputs, outputs)
