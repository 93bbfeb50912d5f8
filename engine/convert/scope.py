"""Choosing the type of each tensor in one graph, and adding Casts for readers that need another."""

from __future__ import annotations

import math
from collections.abc import MutableSequence
from dataclasses import dataclass, field

from onnx import NodeProto, SparseTensorProto, TensorProto, TypeProto, helper

from ..naming import UniqueNames
from ..onnx.graph import Graph
from .schemas import FLOATS, HALF, WIDE, element
from .weights import ConvertingFile

# A constant of at most this many elements is no weight: it costs nothing to hold twice.
SMALL = 1024


@dataclass(frozen=True, slots=True)
class Use:
    """`names[position]` reads a tensor."""

    names: MutableSequence[str]
    position: int
    wanted: int  # an element type; 0 for any
    exact: bool  # if not, `wanted` only helps to choose the type of a constant or an argument


@dataclass(eq=False)
class TensorPlan:
    """One tensor of a graph under conversion: its old type, its readers, and its new type."""

    name: str
    declared: TypeProto  # in the source model
    new_type: int = 0  # in the new one; 0 until its readers have decided, or if it is no float
    producer: NodeProto | None = None
    constant: TensorProto | SparseTensorProto | None = None
    uses: list[Use] = field(default_factory=list)
    output_type: int = 0  # the type in which its name must leave the graph
    halved: bool = False  # a weight to store in float16, even for readers in float32
    inserted: list[NodeProto] = field(default_factory=list)  # the inserted nodes that it needs

    @property
    def is_float(self) -> bool:
        return element(self.declared) in FLOATS

    @property
    def required_types(self) -> set[int]:
        """The element types in which its readers, or the graph's output, must have it."""
        return {use.wanted for use in self.uses if use.exact} | {self.output_type} - {0}

    @property
    def preferred_type(self) -> int:
        """The type that loses nothing for any reader; 0 if none of them cares."""
        types = self.required_types or {use.wanted for use in self.uses} - {0}
        return WIDE if len(types) > 1 else next(iter(types), 0)


def names_beside(root: Graph) -> UniqueNames:
    """A source of names that nothing in a graph, or in the graphs inside it, has yet."""
    taken: set[str] = set()
    for graph in root.walk():
        taken.update(graph.inputs, graph.weights)
        taken.update(name for node in graph.nodes for name in (node.name, *node.outputs))
    return UniqueNames(taken, "_")


class Scope:
    """The tensors of one graph under conversion, inside the scope of the graph around it."""

    def __init__(self, names: UniqueNames, outer: Scope | None = None) -> None:
        self.names = names
        self.tensors: dict[str, TensorPlan] = {}
        self.outer_casts: dict[tuple[str, int], NodeProto] = {}  # of enclosing graphs' tensors
        self._outer = outer

    def add(self, tensor: TensorPlan) -> TensorPlan:
        """Define a tensor in this graph."""
        self.tensors[tensor.name] = tensor
        return tensor

    def find(self, name: str) -> TensorPlan:
        """The tensor of this name, here or in an enclosing graph."""
        if name in self.tensors:
            return self.tensors[name]
        return self._outer.find(name) if self._outer else TensorPlan(name, TypeProto())

    def read(self, node: NodeProto, position: int, wanted: int, *, exact: bool = True) -> None:
        """Note that an input of a node wants its tensor in a type; 0 stands for any."""
        tensor = self.find(node.input[position])
        if not tensor.is_float:
            return
        exact = exact and bool(wanted)
        if exact and tensor.name not in self.tensors and tensor.new_type not in (0, wanted):
            node.input[position] = self._cast_inside(tensor, wanted)
        else:
            tensor.uses.append(Use(node.input, position, wanted, exact))

    def settle(self, tensor: TensorPlan, file: ConvertingFile, default: int) -> None:
        """Choose a tensor's type once all its readers are known, and point each at its version."""
        if not tensor.is_float:
            return
        if tensor.constant is not None:
            tensor.new_type = HALF if _can_halve(tensor, file) else _storage(tensor, default)
        tensor.new_type = tensor.new_type or tensor.preferred_type or default
        versions = {tensor.new_type: tensor.name}
        if tensor.output_type not in (0, tensor.new_type):
            versions = {tensor.output_type: tensor.name, tensor.new_type: self._rename(tensor)}
        source = versions[tensor.new_type]
        for wanted in sorted(tensor.required_types - {tensor.new_type}):
            if wanted not in versions:
                versions[wanted] = self.version_name(tensor, wanted)
            if _is_worth_copying(tensor, file, wanted):
                node = helper.make_node("Constant", [], [versions[wanted]])
                store(node, tensor, file, wanted)
            else:
                node = helper.make_node("Cast", [source], [versions[wanted]], to=wanted)
            node.name = self._node_name(tensor, wanted)
            tensor.inserted.append(node)
        for use in tensor.uses:
            use.names[use.position] = versions[use.wanted if use.exact else tensor.new_type]

    def version_name(self, tensor: TensorPlan, element_type: int) -> str:
        """A new name for a tensor in another type."""
        return self.names.fresh(f"{tensor.name}_{_type_name(element_type)}")

    def _node_name(self, tensor: TensorPlan, element_type: int) -> str:
        return self.names.fresh(f"{tensor.name}_to_{_type_name(element_type)}")

    def _cast_inside(self, tensor: TensorPlan, wanted: int) -> str:
        # onnxruntime may delete a Cast that only a subgraph reads, and then fail for want of it.
        if (tensor.name, wanted) not in self.outer_casts:
            outputs, name = [self.version_name(tensor, wanted)], self._node_name(tensor, wanted)
            cast = helper.make_node("Cast", [tensor.name], outputs, name, to=wanted)
            self.read(cast, 0, 0)
            self.outer_casts[tensor.name, wanted] = cast
        return str(self.outer_casts[tensor.name, wanted].output[0])

    def _rename(self, tensor: TensorPlan) -> str:
        """Free the tensor's name for the Cast that makes a graph's output."""
        assert tensor.producer is not None
        name = self.version_name(tensor, tensor.new_type)
        outputs = tensor.producer.output
        # A node without a name goes by its first output.
        if not tensor.producer.name and tensor.name == next(filter(None, outputs)):
            tensor.producer.name = tensor.name
        outputs[list(outputs).index(tensor.name)] = name
        return name


def stored_as(
    constant: TensorProto | SparseTensorProto, file: ConvertingFile, element_type: int
) -> TensorProto | SparseTensorProto:
    """A copy of a dense or sparse constant in another float type."""
    if isinstance(constant, TensorProto):
        return file.retyped(constant, element_type)
    values = file.retyped(constant.values, element_type)
    return SparseTensorProto(values=values, indices=constant.indices, dims=constant.dims)


def store(node: NodeProto, tensor: TensorPlan, file: ConvertingFile, element_type: int) -> None:
    """Make a Constant node hold a constant tensor, in the given type."""
    assert tensor.constant is not None
    value = stored_as(tensor.constant, file, element_type)
    del node.attribute[:]
    name = "value" if isinstance(value, TensorProto) else "sparse_value"
    node.attribute.append(helper.make_attribute(name, value))


def _type_name(element_type: int) -> str:
    return str(helper.tensor_dtype_to_np_dtype(element_type).name)


def _can_halve(tensor: TensorPlan, file: ConvertingFile) -> bool:
    constant = tensor.constant
    if not tensor.halved or tensor.output_type or not isinstance(constant, TensorProto):
        return False
    return math.prod(constant.dims) > SMALL and file.fits(constant, HALF)


def _storage(tensor: TensorPlan, default: int) -> int:
    own, required_types = element(tensor.declared), tensor.required_types
    if tensor.output_type:
        return tensor.output_type
    if len(required_types) == 1 and not any(use.wanted == WIDE for use in tensor.uses):
        return required_types.pop()
    # Widening gains nothing, so a short type is kept unless all readers need float32.
    if own != WIDE and required_types != {WIDE}:
        return own
    return tensor.preferred_type or default


def _is_worth_copying(tensor: TensorPlan, file: ConvertingFile, wanted: int) -> bool:
    """A large weight is stored once and cast, unless a Cast would make Inf of it."""
    constant = tensor.constant
    if not isinstance(constant, TensorProto):
        return constant is not None
    return math.prod(constant.dims) <= SMALL or not file.fits(constant, wanted)
