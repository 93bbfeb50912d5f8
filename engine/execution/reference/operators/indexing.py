"""Operators that pick or place elements by index."""

from typing import Any

import numpy as np

from .common import Array, along, choose

_COMBINATIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
}


def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return np.asarray(x[_along_axis(indices, axis)])


def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    rank = indices.ndim - 1
    batches = (along(np.arange(x.shape[axis]), axis, rank) for axis in range(batch_dims))
    return np.asarray(x[*batches, *np.moveaxis(indices, -1, 0)], x.dtype)


def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _scatter(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    return _scatter(x, _along_axis(indices, axis), updates, reduction)


def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count = int(depth.item())
    classes = np.expand_dims(indices.astype(np.int64), axis)
    classes = np.where(classes < 0, classes + count, classes)
    return np.where(classes == along(np.arange(count), axis, classes.ndim), values[1:], values[:1])


def top_k(
    x: Array, k: Array | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """NaN is the largest value, and of equal values the first wins."""
    del sorted  # any order is right when it is 0
    count, size = np.asarray(k).item(), x.shape[axis]
    if not 0 <= count <= size:
        raise ValueError(f"k is {count}, but the axis has {size}")
    if largest:
        order = size - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)
    else:
        order = x.argsort(axis, kind="stable")
    indices = order.take(np.arange(count), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


def _along_axis(indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes `indices` on one axis, and each element's own position on the rest."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


def _scatter(x: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    y = x.copy()
    if reduction == "none":
        y[places] = updates
    elif reduction == "mean":
        exact: np.dtype[Any] = np.dtype(np.longdouble if x.dtype.kind == "f" else np.object_)
        sums, counts = x.astype(exact), np.ones(x.shape, exact)
        np.add.at(sums, places, updates.astype(exact))
        np.add.at(counts, places, 1)
        y[...] = sums / counts if x.dtype.kind == "f" else sums // counts
    else:
        choose("reduction", reduction, _COMBINATIONS).at(y, places, updates)
    return y
