"""Convolutions, as matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .common import Array, Ints, along, plus
from .elementwise import named_activation
from .windows import Windows, split_padding

_COLUMN_ELEMENTS = 1 << 21  # how much of the unfolded input exists at a time


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    **geometry: Any,
) -> Array:
    windows = Windows.over(x, kernel_shape=kernel_of(w, kernel_shape), **geometry)
    if x.shape[1] != w.shape[1] * group:
        raise ValueError(f"the weight is for {w.shape[1] * group} channels, not {x.shape[1]}")
    y = np.empty((len(x), len(w), *windows.counts), x.dtype)
    if y.size == 0:
        return y
    rank = len(windows.axes)
    # (batch, channels, *kernel, *counts)
    unfolded = np.moveaxis(windows.view(x, 0), range(-rank, 0), range(2, 2 + rank))
    filters = w.reshape(group, len(w) // group, -1)
    rows, row_size = windows.counts[0], math.prod(windows.counts[1:])
    step = max(1, _COLUMN_ELEMENTS // (group * filters.shape[2] * row_size))
    for image, result in zip(unfolded, y, strict=True):
        flat = result.reshape(group, filters.shape[1], -1)
        for row in range(0, rows, step):
            band = image[(slice(None),) * (1 + rank) + (slice(row, row + step),)]
            columns = np.ascontiguousarray(band).reshape(group, filters.shape[2], -1)
            np.matmul(filters, columns, out=flat[..., row * row_size : (row + step) * row_size])
    if bias is not None:
        y += along(bias, 1, y.ndim)
    return y


def fused_conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    residual: Array | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Array:
    y = plus(conv(x, w, bias, **attributes), residual)
    if not activation:
        return y
    return named_activation(activation, *([value] for value in activation_params))(y)


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    kernel, sizes, rank = kernel_of(w, kernel_shape), x.shape[2:], x.ndim - 2
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    spans = np.multiply(strides, np.subtract(sizes, 1)) + 1
    full = spans + np.multiply(dilations, np.subtract(kernel, 1)) + (output_padding or 0)
    if not output_shape and auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        output_shape = np.minimum(np.multiply(sizes, strides), full).tolist()
    if output_shape:
        # An output larger than the full result grows at its end.
        surplus = full - output_shape[-rank:]
        before = np.array([split_padding(max(total, 0), auto_pad)[0] for total in surplus])
        after = surplus - before
    else:
        before, after = np.reshape(pads or (0,) * 2 * rank, (2, rank))

    batch, channels = len(x), w.shape[1] * group
    y = np.zeros((batch, channels, *(full - np.minimum(after, 0))), x.dtype)
    grouped = x.reshape(batch, group, len(w) // group, math.prod(sizes))
    # (*kernel, group, outputs, inputs), so that each place in the kernel is one product
    filters = w.reshape(group, len(w) // group, *w.shape[1:])
    filters = np.ascontiguousarray(filters.transpose(*range(3, 3 + rank), 0, 2, 1))
    for place in np.ndindex(*kernel):
        starts = np.multiply(place, dilations)
        target = map(slice, starts, starts + spans, strides)
        y[:, :, *target] += (filters[place] @ grouped).reshape(batch, channels, *sizes)
    y = y[:, :, *map(slice, before, full - after)]
    return y if bias is None else y + along(bias, 1, y.ndim)


def kernel_of(w: Array, kernel_shape: Ints) -> tuple[int, ...]:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the weight has {w.shape[2:]}")
    return w.shape[2:]
