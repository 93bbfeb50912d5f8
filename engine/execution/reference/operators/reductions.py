"""Reductions and the Softmax family. Sums of floats accumulate in float64."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .common import Array, Ints, axis_index, integers

Axes: TypeAlias = tuple[int, ...]


def reduce(
    reduction: Callable[[Array, Axes], Array],
    data: Array,
    axes: Array | Ints | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Array:
    """Applies one of the reductions below, which keep the reduced axes."""
    chosen = tuple({axis_index(axis, data.ndim) for axis in integers(axes)})
    if not chosen and not noop_with_empty_axes:
        chosen = tuple(range(data.ndim))
    result = np.asarray(reduction(data, chosen)).astype(data.dtype, copy=False)
    return result if keepdims else result.squeeze(chosen)


def total(x: Array, axes: Axes) -> Array:
    return np.asarray(x.sum(axes, dtype=_accumulator(x), keepdims=True))


def mean(x: Array, axes: Axes) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    summed = total(x, axes)
    if x.dtype.kind != "f":
        return np.asarray(np.sign(summed) * (np.abs(summed) // count))
    if count and x.dtype == np.float64 and not np.isfinite(summed).all():
        # There is nothing wider, and a sum can overflow where the mean does not.
        return np.where(np.isfinite(summed), summed / count, total(x / count, axes))
    return np.asarray(summed / count).astype(x.dtype)


def l1(x: Array, axes: Axes) -> Array:
    return total(np.abs(x), axes)


def sum_square(x: Array, axes: Axes) -> Array:
    return total(np.square(x, dtype=_accumulator(x)), axes)


def log_sum(x: Array, axes: Axes) -> Array:
    return np.log(total(x, axes))


def log_sum_exp(x: Array, axes: Axes) -> Array:
    x = x.astype(np.float64)
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.log(total(np.exp(x - shift), axes)) + shift


def global_average_pool(x: Array) -> Array:
    return mean(x, tuple(range(2, x.ndim)))


def cumulative_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
    direction = -1 if reverse else 1
    rows = np.moveaxis(x, axis.item(), -1)[..., ::direction]
    sums = np.cumulative_sum(rows, axis=-1, dtype=_accumulator(x), include_initial=True)
    sums = sums[..., :-1] if exclusive else sums[..., 1:]
    return np.moveaxis(sums[..., ::direction], -1, axis.item()).astype(x.dtype)


def over_rows(
    function: Callable[[Array, int], Array], x: Array, *, opset: int, axis: int | None = None
) -> Array:
    """Applies one of the Softmax family. Below opset 13 a row is all the axes from `axis` on."""
    if x.size == 0:
        return x
    if opset >= 13:
        return function(x, -1 if axis is None else axis)
    rows = math.prod(x.shape[: 1 if axis is None else axis])
    return function(x.reshape(rows, -1), 1).reshape(x.shape)


def softmax(x: Array, axis: int) -> Array:
    result: Array = x - x.max(axis, keepdims=True)
    np.exp(result, out=result)
    result /= total(result, (axis,)).astype(x.dtype)
    return result


def log_softmax(x: Array, axis: int) -> Array:
    shifted: Array = x - x.max(axis, keepdims=True)
    others = np.exp(shifted)
    # Leaving out the peak's own 1 keeps the digits of a confident row.
    peak = x.argmax(axis, keepdims=True)
    np.put_along_axis(others, peak, np.take_along_axis(others, peak, axis) - 1, axis)
    shifted -= np.log1p(total(others, (axis,))).astype(x.dtype)
    return shifted


def hardmax(x: Array, axis: int) -> Array:
    result = np.zeros_like(x)
    np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _accumulator(x: Array) -> np.dtype[Any]:
    return np.dtype(f"{x.dtype.kind}8")
