"""Narrow floats are computed in float32 or wider, and rounded once for each node."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import defs

from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.dtypes import is_float
from ...tensors.values import Value
from .table import TYPINGS, Typing

_is_float = functools.cache(is_float)

# onnx.reference's classical models answer in their input's dtype, whatever their schema fixes.
_FIXED_TYPES: dict[str, np.dtype[Any]] = {
    "tensor(float)": np.dtype(np.float32),
    "tensor(int64)": np.dtype(np.int64),
}


@dataclass(frozen=True, slots=True)
class Schema:
    """What ONNX declares for an operator. The last input or output may repeat."""

    attributes: frozenset[str]
    input_types: tuple[str, ...]
    output_types: tuple[str, ...]


def schema_of(node: Node) -> Schema | None:
    return _schema(node.op_type, node.opset, node.domain)


def widened(inputs: Sequence[Value]) -> list[Value]:
    """The inputs with all their floats as float32, or as float64 if any of them is."""
    doubles = any(isinstance(x, np.ndarray) and x.dtype == np.float64 for x in inputs)
    working = np.float64 if doubles else np.float32
    return [
        np.asarray(x, working) if isinstance(x, np.ndarray) and _is_float(x.dtype) else x
        for x in inputs
    ]


def rounded(node: Node, inputs: Sequence[Value], results: Sequence[Any]) -> list[Value]:
    """The results in the dtypes that the node declares for these inputs."""
    values: list[Value] = []
    for index, result in enumerate(results):
        if result is None or isinstance(result, list):
            values.append(result)
            continue
        array = np.asarray(result)
        dtype = np.object_ if array.dtype.kind in "OU" else _declared(node, inputs, index, array)
        values.append(np.asarray(array, dtype))
    return values


def _declared(
    node: Node, inputs: Sequence[Value], output: int, result: np.ndarray[Any, Any]
) -> np.dtype[Any] | None:
    schema = schema_of(node)
    sources: Sequence[Value] = ()
    if schema is not None:
        variable = _repeating(schema.output_types, output)
        if node.domain == "ai.onnx.ml" and variable in _FIXED_TYPES:
            return _FIXED_TYPES[variable]
        sources = [x for i, x in enumerate(inputs) if _repeating(schema.input_types, i) == variable]
    if schema is None or (node.op_type in TYPINGS and all(x is None for x in sources)):
        typing = TYPINGS.get(node.op_type, Typing())
        is_statistic = output in typing.statistics
        if result.dtype.kind == "f" and not is_as_stored(node) and not is_statistic:
            sources = inputs[typing.like : typing.like + 1]
    dtypes = [x.dtype for x in sources if isinstance(x, np.ndarray)]
    # Inputs of one type differ only where a caller has widened some of them.
    return max(dtypes, key=lambda dtype: dtype.itemsize, default=None)


def _repeating(types: tuple[str, ...], index: int) -> str:
    return types[min(index, len(types) - 1)]


@functools.cache
def _schema(op_type: str, opset: int, domain: str) -> Schema | None:
    try:
        schema = defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None
    # The training operators have one type variable for tensors of any types.
    inputs = (each.type_str if each.is_homogeneous else "" for each in schema.inputs)
    outputs = (each.type_str for each in schema.outputs)
    return Schema(frozenset(schema.attributes), tuple(inputs), tuple(outputs))


def is_as_stored(node: Node) -> bool:
    """Whether a node gets its inputs unwidened: it only moves them, or their dtype matters."""
    only_moves = bool(node.operator.moves) and not node.has(Trait.SUM)
    return only_moves or node.has(Trait.AS_STORED, Trait.CAST, Trait.SHAPE_ONLY)
