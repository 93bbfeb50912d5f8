"""Operators that reshape or hold tensors without computing on their values."""

import math

import numpy as np
from onnx import TypeProto

from .common import Array, Ints, integers


def identity(x: Array | list[Array] | None = None) -> Array | list[Array] | None:
    return x


def optional(
    x: Array | list[Array] | None = None, *, type: TypeProto | None = None
) -> Array | list[Array] | None:
    """An optional is its element, or None."""
    if x is None and type is None:
        raise ValueError("it has neither an input nor a type")
    return x


def sequence_insert(sequence: list[Array], x: Array, position: Array | None = None) -> list[Array]:
    index = len(sequence) if position is None else position.item()
    if abs(index) > len(sequence):
        raise ValueError(f"position {index} is outside a sequence of {len(sequence)}")
    return [*sequence[:index], x, *sequence[index:]]


def squeeze(x: Array, axes: Array | Ints | None = None) -> Array:
    return x.squeeze(integers(axes) or None)


def unsqueeze(x: Array, axes: Array | Ints) -> Array:
    return np.expand_dims(x, integers(axes))


def flatten(x: Array, *, axis: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def expand(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, integers(shape))).copy()


def slice_(
    x: Array,
    starts: Array | Ints,
    ends: Array | Ints,
    axes: Array | Ints | None = None,
    steps: Array | None = None,
) -> Array:
    firsts = integers(starts)
    slices = [slice(None)] * x.ndim
    for axis, start, end, step in zip(
        integers(axes) or range(len(firsts)),
        firsts,
        integers(ends),
        integers(steps) or (1,) * len(firsts),
        strict=True,
    ):
        # Stepping back from before the first element starts at it, where Python gives nothing.
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(slices)]


def shape(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)
