"""What a model says that it takes and gives."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import StrEnum
from typing import TYPE_CHECKING

from ..errors import ShapeError
from ..wording import some
from .axes import Dim, format_dims

if TYPE_CHECKING:
    from onnx import GraphProto, TensorShapeProto, TypeProto, ValueInfoProto

# What exporters write for a size that they do not know. Two of these need not be equal.
_NOT_NAMES = frozenset({"", "?", "*", "-1", "None"})
_MOST_NAMES_LISTED = 12


class ValueKind(StrEnum):
    TENSOR = "tensor"
    SEQUENCE = "sequence"
    MAP = "map"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Declared:
    """One input or output. For a sequence, `dtype` and `dims` describe its tensors."""

    name: str
    kind: ValueKind = ValueKind.UNKNOWN
    dtype: str | None = None  # numpy's name, or "string"
    dims: tuple[Dim, ...] | None = None  # None when even the rank is open
    optional: bool = False

    @property
    def type_text(self) -> str:
        text = self.dtype or "any"
        if self.kind is not ValueKind.TENSOR:
            text = f"{self.kind} of {text}" if self.dtype else str(self.kind)
        return f"optional {text}" if self.optional else text

    def __str__(self) -> str:
        return f"{self.type_text} {format_dims(self.dims)}"


@dataclass(frozen=True, slots=True)
class Signature:
    inputs: tuple[Declared, ...]
    outputs: tuple[Declared, ...]
    overridable: tuple[Declared, ...] = ()  # inputs for which the model stores a default

    @property
    def dimension_names(self) -> tuple[str, ...]:
        """The names of the inputs' open dimensions, in order of appearance."""
        dims = (dim for declared in self.inputs for dim in declared.dims or ())
        return tuple(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))

    def input(self, name: str) -> Declared:
        return _find(name, "input", self.inputs, self.overridable)

    def output(self, name: str) -> Declared:
        return _find(name, "output", self.outputs)


def read_signature(graph: GraphProto) -> Signature:
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {sparse.values.name for sparse in graph.sparse_initializer}
    inputs = [_declared(info.name, info.type) for info in graph.input]
    return Signature(
        inputs=tuple(declared for declared in inputs if declared.name not in stored),
        outputs=tuple(_declared(info.name, info.type) for info in graph.output),
        overridable=tuple(declared for declared in inputs if declared.name in stored),
    )


def suggest(name: object, known: Iterable[str], *, noun: str) -> str:
    """The end of a message about a wrong name: the nearest one, and those there are."""
    names = list(known)
    if not names:
        return f"it has no {noun}s"
    lowered = {known_name.lower(): known_name for known_name in names}
    nearest = get_close_matches(str(name).lower(), lowered, n=1, cutoff=0.5)
    if nearest:
        return f"did you mean {lowered[nearest[0]]!r}?"
    return f"its {noun}s are {some([*map(repr, names)], _MOST_NAMES_LISTED)}"


def _find(
    name: str, noun: str, usual: tuple[Declared, ...], rare: tuple[Declared, ...] = ()
) -> Declared:
    for declared in (*usual, *rare):
        if declared.name == name:
            return declared
    hint = suggest(name, (declared.name for declared in usual), noun=noun)
    raise ShapeError(f"the model has no {noun} {name!r}: {hint}")


def declared_dtypes(values: Iterable[ValueInfoProto]) -> dict[str, str]:
    """By name, for those that declare one; for a sequence, that of its tensors."""
    return {v.name: dtype for v in values if (dtype := _declared(v.name, v.type).dtype)}


def _declared(name: str, kind: TypeProto) -> Declared:
    match kind.WhichOneof("value"):
        case "tensor_type":
            tensor = kind.tensor_type
            dims = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
            return Declared(name, ValueKind.TENSOR, _dtype_name(tensor.elem_type), dims)
        case "optional_type":
            return replace(_declared(name, kind.optional_type.elem_type), optional=True)
        case "sequence_type":
            item = _declared(name, kind.sequence_type.elem_type)
            described = item if item.kind is ValueKind.TENSOR else Declared(name)
            return replace(described, kind=ValueKind.SEQUENCE, optional=False)
        case "map_type":
            return Declared(name, ValueKind.MAP)
    return Declared(name)


def _dim(dim: TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in _NOT_NAMES else dim.dim_param


def _dtype_name(element_type: int) -> str | None:
    from onnx import TensorProto, helper  # not at the top: reports carry a signature

    if element_type == TensorProto.STRING:
        return "string"
    if element_type not in helper.get_all_tensor_dtypes():
        return None
    return helper.tensor_dtype_to_np_dtype(element_type).name
