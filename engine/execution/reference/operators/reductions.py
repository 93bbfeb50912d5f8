"""Reductions and the Softmax family. Sums of floats accumulate in float64."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .common import Array, Ints, axis_index, choose, integers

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


def norm(x: Array, axes: Axes, p: int = 2) -> Array:
    """The Lp norm, in float64. Rows are scaled by a power of two, so that no power overflows."""
    sizes = np.abs(x, dtype=np.float64, out=np.empty(x.shape))
    peak = sizes.max(axes, keepdims=True, initial=0)
    exponent = np.frexp(np.where(np.isfinite(peak), peak, 0))[1]
    np.ldexp(sizes, -exponent, out=sizes)
    sizes **= p
    return np.asarray(np.ldexp(total(sizes, axes) ** (1 / p), exponent))


def log_sum(x: Array, axes: Axes) -> Array:
    return np.log(total(x, axes))


def log_sum_exp(x: Array, axes: Axes) -> Array:
    x = x.astype(np.float64)
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.log(total(np.exp(x - shift), axes)) + shift


def global_average_pool(x: Array) -> Array:
    return mean(x, tuple(range(2, x.ndim)))


def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return norm(x, tuple(range(2, x.ndim)), p).astype(x.dtype)


def global_max_pool(x: Array) -> Array:
    return np.asarray(x.max(tuple(range(2, x.ndim)), keepdims=True))


def lp_normalization(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    length = norm(x, (axis,), p)
    return np.asarray(x / np.where(length == 0, 1, length), x.dtype)


def cumulative_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
    direction = -1 if reverse else 1
    rows = np.moveaxis(x, axis.item(), -1)[..., ::direction]
    sums = np.zeros((*rows.shape[:-1], rows.shape[-1] + 1), _accumulator(x))
    np.cumsum(rows, axis=-1, dtype=sums.dtype, out=sums[..., 1:])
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


def softmax_cross_entropy_loss(
    scores: Array,
    labels: Array,
    weights: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Array, Array]:
    log_probabilities = log_softmax(scores, 1)
    counts = np.ones(labels.shape, bool) if ignore_index is None else labels != ignore_index
    classes = np.where(counts, labels, 0)
    picked = np.take_along_axis(log_probabilities, classes[:, None], 1)[:, 0]
    shares = np.where(counts, 1 if weights is None else weights[classes], 0).astype(np.float64)
    losses = np.where(counts, -picked * shares, 0)
    reduced = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / shares.sum()}
    return np.asarray(choose("reduction", reduction, reduced)), log_probabilities


def hardmax(x: Array, axis: int) -> Array:
    result = np.zeros_like(x)
    np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _accumulator(x: Array) -> np.dtype[Any]:
    return np.dtype(f"{x.dtype.kind}8")
