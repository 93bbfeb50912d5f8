"""Which input and output of B stands for which of A."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import ShapeError
from ...models.signature import Declared, read_signature
from ...models.validation import check_inputs, from_untyped, numpy_dtype
from ...onnx.model import Model
from ...tensors.dtypes import is_float
from ...tensors.values import Value
from .handover import cast


@dataclass(frozen=True, slots=True)
class Boundary:
    """The inputs and outputs that two models share, each as a map from A's name to B's."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    warnings: tuple[str, ...]


def match_boundary(a: Model, b: Model) -> Boundary:
    """Pair the inputs and outputs of two models: by name, and the rest by position."""
    ours, theirs = read_signature(a.proto.graph), read_signature(b.proto.graph)
    inputs = _paired(ours.inputs, theirs.inputs)
    outputs = _paired(ours.outputs, theirs.outputs)
    for declared in theirs.inputs:
        if declared.name not in inputs.values() and not declared.optional:
            raise ShapeError(
                f"B ({b.label}) needs the input {declared.name!r}, and A ({a.label}) does not: "
                "the two cannot run on the same inputs"
            )
    warnings = [
        f"A's {noun} {name!r} was paired with B's {other!r}, by position"
        for noun, pairs in (("input", inputs), ("output", outputs))
        for name, other in pairs.items()
        if name != other
    ]
    warnings += [f"B has no input {d.name!r}" for d in ours.inputs if d.name not in inputs]
    return Boundary(inputs, outputs, tuple(warnings))


def feeds_for(b: Model, boundary: Boundary, values: Mapping[str, Value]) -> dict[str, Value]:
    """A's inputs under B's names and in B's dtypes."""
    signature = read_signature(b.proto.graph)
    feeds: dict[str, Value] = {declared.name: None for declared in signature.inputs}
    try:
        for name, value in values.items():
            if name in boundary.inputs or name in b.graph.inputs:  # or an overridden default
                declared = signature.input(boundary.inputs.get(name, name))
                feeds[declared.name] = _retyped(declared, value)
        return check_inputs(signature, feeds, loose_dims=True).values
    except ShapeError as error:
        raise ShapeError(f"B ({b.label}) cannot take the inputs of A: {error}") from error


def _retyped(declared: Declared, value: Value) -> Value:
    if declared.dtype is not None and declared.dtype != "string":
        dtype = numpy_dtype(declared.dtype)
        if is_float(dtype):  # an overflow here is B's own, and the comparison should show it
            return cast(value, dtype)
    return from_untyped(declared, value) if isinstance(value, np.ndarray) else value


def _paired(ours: Sequence[Declared], theirs: Sequence[Declared]) -> dict[str, str]:
    """By name; the rest by position, if each model has as many of them."""
    shared = {d.name for d in ours} & {d.name for d in theirs}
    rest = [[d.name for d in side if d.name not in shared] for side in (ours, theirs)]
    pairs = {name: name for name in shared}
    if len(rest[0]) == len(rest[1]):
        pairs |= dict(zip(*rest, strict=True))
    return {d.name: pairs[d.name] for d in ours if d.name in pairs}
