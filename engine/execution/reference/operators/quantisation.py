"""Quantising and dequantising."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from ....tensors.dtypes import float_format, is_float
from .common import Array, along, wide


def quantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    opset: int,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    dtype = np.dtype(np.uint8) if zero_point is None else zero_point.dtype
    if output_dtype:
        dtype = tensor_dtype_to_np_dtype(output_dtype)
    scale = _spread(scale, x, axis, block_size)
    # From opset 23 the precision of the division is specified, and is the scale's by default.
    if precision or (opset >= 23 and scale.itemsize > 1 and is_float(scale.dtype)):
        working = tensor_dtype_to_np_dtype(precision) if precision else scale.dtype
        x, scale = x.astype(working), scale.astype(working)
        steps = wide(np.asarray(x / scale))
    else:
        steps = np.asarray(wide(x) / wide(scale))
    offset = None if zero_point is None else _spread(zero_point, x, axis, block_size)
    if not is_float(dtype):
        return to_integers(steps, offset, dtype)
    if offset is not None and offset.astype(np.float32).any():  # adding 0 would lose −0
        steps = steps + offset.astype(np.float32)
    if saturate:
        largest = float_format(dtype).max
        steps = np.clip(steps, -largest, largest)
    return np.asarray(steps).astype(dtype)


def dequantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    dtype = tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype
    working = np.float64 if np.float64 in (dtype, scale.dtype) else np.float32
    y: Array = x.astype(working)
    if zero_point is not None:
        y -= _spread(zero_point.astype(working), x, axis, block_size)
    y *= _spread(scale.astype(working), x, axis, block_size)
    return y.astype(dtype, copy=False)


def dynamic_quantize_linear(x: Array) -> tuple[Array, Array, Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray(1 if low == high else (high - low) / 255, x.dtype)
    zero_point = to_integers(-low / scale, None, np.dtype(np.uint8))
    return to_integers(x / scale, zero_point, zero_point.dtype), scale, zero_point


def to_integers(steps: Array, zero_point: Array | None, dtype: np.dtype[Any]) -> Array:
    """Rounds halves to even, shifts, and saturates. NaN, which ONNX leaves open, is the lowest."""
    limits = ml_dtypes.iinfo(dtype)
    result = np.asarray(np.rint(steps), np.float64 if limits.bits > 16 else None)
    if zero_point is not None:
        result += zero_point.astype(result.dtype)
    np.fmax(result, limits.min, out=result)
    np.fmin(result, limits.max, out=result)
    return result.astype(dtype)


def _spread(values: Array, x: Array, axis: int, block_size: int) -> Array:
    """Scales or zero points, shaped to broadcast over x: for the tensor, an axis or blocks."""
    if values.size == 1:
        return values.reshape(())
    if block_size:
        return values.take(np.arange(x.shape[axis]) // block_size, axis)
    return along(values, axis if x.ndim > 1 else 0, x.ndim)
