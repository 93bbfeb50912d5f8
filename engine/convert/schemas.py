"""The types of a node's outputs, and which of its tensors may change their precision."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from onnx import TensorProto, TypeProto, checker, defs, helper, shape_inference

from ..models.providers import runtime
from ..onnx.graph import Node, standard_domain
from ..onnx.traits import Trait

WIDE: int = TensorProto.FLOAT
HALF: int = TensorProto.FLOAT16
FLOATS = frozenset({WIDE, HALF, TensorProto.BFLOAT16})


class _Parameter(NamedTuple):
    group: str  # parameters of one group share one type
    allowed: frozenset[str]

    @property
    def takes_both(self) -> bool:
        # bfloat16 goes wherever float16 does: a forecast must round even in opsets that lack it.
        return {"tensor(float)", "tensor(float16)"} <= self.allowed


@dataclass(frozen=True, slots=True)
class Slots:
    """A node's output types, and the positions that follow the precision chosen for it."""

    types: Sequence[TypeProto]
    inputs: Collection[int] = ()
    outputs: Collection[int] = ()
    precision: int = 0  # what those positions hold now; 0 if there are none
    refusal: str = ""  # why a float32 node cannot be converted


def element(kind: TypeProto) -> int:
    """The element type of a tensor; 0 for a sequence, a map, an optional or an unknown type."""
    return int(kind.tensor_type.elem_type)


def tensor_of(element_type: int) -> TypeProto:
    """The type of a tensor of any shape."""
    return helper.make_tensor_type_proto(element_type, None)


def is_known(kind: TypeProto) -> bool:
    """Whether a type says what it holds."""
    return bool(element(kind)) or kind.WhichOneof("value") not in (None, "tensor_type")


def slots_of(node: Node, given: Sequence[TypeProto], declared: Sequence[TypeProto]) -> Slots:
    """`given` are the types of the inputs, and `declared` what the file says of the outputs."""
    schema = _parameters(node.op_type, node.opset, node.domain)
    if schema is None:
        return _refuse(given, declared, f"nothing is known about the operator {node.op_type}")
    inputs, outputs = _spread(schema[0], node.inputs), _spread(schema[1], node.outputs)
    bound = {p.group: given[i] for i, p in inputs.items() if is_known(given[i])}
    types = list(declared)
    for index, parameter in outputs.items():
        types[index] = bound.get(parameter.group) or _only_type(parameter) or declared[index]
    free = [index for index, parameter in outputs.items() if parameter.group not in bound]
    if any(not _only_type(outputs[index]) for index in free):
        inferred = _infer(node, given)
        for index in free:
            types[index] = inferred.get(node.outputs[index]) or types[index]

    operator = node.operator
    if operator.has(Trait.GIVES_SHAPE):
        return Slots(types)
    if operator.keep_reason:
        return _refuse(given, types, operator.keep_reason)
    if not operator.type_attribute and any(a.t.data_type in FLOATS for a in node.proto.attribute):
        return _refuse(given, types, "its attributes hold tensors of the same type")
    present = [*(given[index] for index in inputs), *(types[index] for index in outputs)]
    if not all(map(is_known, present)):
        return _refuse(given, types, "the type of one of its tensors is not known")
    if not all(map(element, present)):
        return _refuse(given, types, "it works on a sequence, a map or an optional")

    sizes = operator.sizes
    reads = [
        i for i, p in inputs.items() if p.takes_both and element(given[i]) in FLOATS
        if i not in sizes
    ]  # fmt: skip
    writes = [i for i, p in outputs.items() if p.takes_both and element(types[i]) in FLOATS]
    steerable = operator.type_attribute or not set(writes) & set(free)
    if not (steerable and (reads or writes)):
        if not reads and sizes and element(types[0]) not in FLOATS:
            return Slots(types)
        return _refuse(given, types, f"{node.op_type} has no float16 form in opset {node.opset}")
    precision = element(types[writes[0]] if writes else given[reads[0]])
    return Slots(types, reads, writes, precision)


def _refuse(given: Sequence[TypeProto], types: Sequence[TypeProto], reason: str) -> Slots:
    is_wide = any(element(kind) == WIDE for kind in (*given, *types))
    return Slots(types, refusal=reason if is_wide else "")


def _spread(parameters: Sequence[_Parameter], names: Sequence[str]) -> dict[int, _Parameter]:
    """The parameter at each position that is used; the last one may be variadic."""
    last = len(parameters) - 1
    return {i: parameters[min(i, last)] for i, name in enumerate(names) if name and parameters}


@cache
def _only_type(parameter: _Parameter) -> TypeProto | None:
    only, *others = parameter.allowed or {""}
    if others or not only.startswith("tensor("):
        return None
    return tensor_of(TensorProto.DataType.Value(only.removeprefix("tensor(")[:-1].upper()))


def _infer(node: Node, given: Sequence[TypeProto]) -> dict[str, TypeProto]:
    with suppress(
        defs.SchemaError, checker.ValidationError, shape_inference.InferenceError, ValueError
    ):
        schema = defs.get_schema(node.op_type, node.opset, node.domain)
        types = dict(zip(node.inputs, given, strict=True))
        imports = [helper.make_opsetid(*opset) for opset in node.opsets.items()]
        found = shape_inference.infer_node_outputs(schema, node.proto, types, opset_imports=imports)
        return {name: _without_shape(kind) for name, kind in found.items() if is_known(kind)}
    # Inference needs every input's type, but the result of these does not.
    named = node.attribute(node.operator.type_attribute)
    return {node.outputs[0]: tensor_of(named)} if isinstance(named, int) else {}


def _without_shape(kind: TypeProto) -> TypeProto:
    return tensor_of(element(kind)) if element(kind) else kind


@cache
def _parameters(
    op_type: str, opset: int, domain: str
) -> tuple[list[_Parameter], list[_Parameter]] | None:
    with suppress(defs.SchemaError):
        schema = defs.get_schema(op_type, opset, domain)
        return _listed(schema.inputs, "type_str"), _listed(schema.outputs, "type_str")
    # onnxruntime's own operators, such as those of com.microsoft.
    versions = [
        other
        for other in runtime().capi.onnxruntime_pybind11_state.get_all_operator_schema()
        if (other.name, standard_domain(other.domain)) == (op_type, domain)
        and other.since_version <= opset
    ]
    if not versions:
        return None
    newest = max(versions, key=lambda other: other.since_version)
    return _listed(newest.inputs, "typeStr"), _listed(newest.outputs, "typeStr")


def _listed(formals: Iterable[Any], group: str) -> list[_Parameter]:
    return [_Parameter(getattr(formal, group), frozenset(formal.types)) for formal in formals]
