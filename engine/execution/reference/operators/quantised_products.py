"""Products, convolutions and lookups of quantised tensors.

numpy multiplies integer matrices without BLAS, a hundred times slower. float64 holds every sum
of 8-bit products exactly, so they are multiplied as floats.
"""

from typing import Any

import numpy as np

from .common import Array, along, axis_index, plus, refuse
from .convolution import conv
from .products import matmul
from .quantisation import dynamic_quantize_linear, to_integers


def matmul_integer(
    a: Array, b: Array, a_zero_point: Array | None = None, b_zero_point: Array | None = None
) -> Array:
    a_zero_point = None if a_zero_point is None else _per_row(a_zero_point)
    return _accumulator(matmul(_centred(a, a_zero_point), _centred(b, b_zero_point)))


def qlinear_matmul(
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
) -> Array:
    sums = matmul_integer(a, b, a_zero_point, b_zero_point)
    scale = _per_row(a_scale) * _single(b_scale) / _per_row(y_scale)
    return to_integers(sums.astype(scale.dtype) * scale, _per_row(y_zero_point), y_zero_point.dtype)


def conv_integer(
    x: Array,
    w: Array,
    x_zero_point: Array | None = None,
    w_zero_point: Array | None = None,
    **attributes: Any,
) -> Array:
    w_zero_point = None if w_zero_point is None else along(w_zero_point, 0, w.ndim)
    return _accumulator(conv(_centred(x, x_zero_point), _centred(w, w_zero_point), **attributes))


def qlinear_conv(
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    w: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array | None = None,
    **attributes: Any,
) -> Array:
    sums = conv_integer(x, w, x_zero_point, w_zero_point, **attributes)
    if bias is not None:
        sums += along(bias, 1, x.ndim)
    scale = x_scale * along(w_scale, 1, x.ndim) / y_scale
    return to_integers(sums.astype(scale.dtype) * scale, y_zero_point, y_zero_point.dtype)


def matmul_integer_to_float(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero_point: Array | None = None,
    b_zero_point: Array | None = None,
    bias: Array | None = None,
) -> Array:
    refuse(a_scale_for_each_column=a_scale.ndim == 1 and a_scale.size > 1)
    y = matmul_integer(a, b, a_zero_point, b_zero_point).astype(b_scale.dtype)
    return plus(y * (_single(a_scale) * _single(b_scale)), bias)


def dynamic_quantize_matmul(
    a: Array, b: Array, b_scale: Array, b_zero_point: Array | None = None, bias: Array | None = None
) -> Array:
    quantised, scale, zero_point = dynamic_quantize_linear(a)
    return matmul_integer_to_float(quantised, b, scale, b_scale, zero_point, b_zero_point, bias)


def matmul_n_bits(
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Array:
    # accuracy_level only permits a coarser product; the exact one is right at every level.
    refuse(
        accuracy_level=accuracy_level not in range(5),
        bits=bits not in (2, 4, 8),
        weight_prepacked=weight_prepacked,
    )
    blocks = np.arange(K) // block_size if g_idx is None else g_idx[:K]
    weights = _unpacked(b.reshape(N, -1), bits)[:, :K].astype(a.dtype)
    if zero_points is None:
        weights -= 1 << (bits - 1)
    elif zero_points.dtype == np.uint8:
        weights -= _unpacked(zero_points.reshape(N, -1), bits).take(blocks, 1)
    else:
        weights -= zero_points.reshape(N, -1).take(blocks, 1)
    weights *= scales.reshape(N, -1).take(blocks, 1)
    return plus(matmul(a, weights.T), bias)


def gather_block_quantized(
    data: Array,
    indices: Array,
    scales: Array,
    zero_points: Array | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    rows, blocked = axis_index(gather_axis, data.ndim), axis_index(quantize_axis, data.ndim)
    is_packed = data.dtype == np.uint8
    refuse(bits=is_packed and (bits not in (2, 4, 8) or (bits < 8 and blocked != data.ndim - 1)))
    length = data.shape[blocked] * (8 // bits if is_packed else 1)
    blocks = np.arange(length) // (block_size or length)
    wanted = np.arange(data.shape[rows])[indices.ravel()]

    def gathered(table: Array) -> Array:
        """Only the rows that are asked for are unpacked."""
        at = wanted if table is data or rows != blocked else blocks[wanted]
        part = table.take(at if table.shape[rows] > 1 else 0 * at, rows)
        if part.dtype == np.uint8:
            part = _unpacked(part, bits)
        part = part.astype(scales.dtype)
        return part if table is data or rows == blocked else part.take(blocks, blocked)

    centre = (1 << (bits - 1)) * is_packed if zero_points is None else gathered(zero_points)
    y: Array = (gathered(data) - centre) * gathered(scales)
    return y.reshape(*y.shape[:rows], *indices.shape, *y.shape[rows + 1 :])


def _unpacked(rows: Array, bits: int) -> Array:
    """Rows of bytes as rows of small integers, the lowest bits first."""
    fields = [(rows >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)]
    return np.stack(fields, -1).reshape(*rows.shape[:-1], rows.shape[-1] * len(fields))


def _centred(x: Array, zero_point: Array | None) -> Array:
    result = x.astype(np.float64)
    if zero_point is not None:
        result -= _single(zero_point)
    return result


def _single(values: Array) -> Array:
    return values.reshape(()) if values.size == 1 else values


def _per_row(values: Array) -> Array:
    return _single(values[:, None] if values.ndim == 1 else values)


def _accumulator(sums: Array) -> Array:
    """Wraps round as a 32-bit accumulator does."""
    return sums.astype(np.int64).astype(np.int32)
