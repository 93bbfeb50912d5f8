"""Pooling, one place of the kernel at a time."""

import functools
import math
from typing import Any

import numpy as np

from .common import Array, Ints
from .windows import Windows


def max_pool(
    x: Array, *, outputs: int, storage_order: int = 0, **geometry: Any
) -> tuple[Array, ...]:
    windows = Windows.over(x, **geometry)
    lowest = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    y = np.full((*x.shape[:2], *windows.counts), lowest, x.dtype)
    for tap in windows.taps(x, lowest):
        np.maximum(y, tap, out=y)
    if outputs == 1:
        return (y,)

    places = np.arange(x.size).reshape(x.shape)
    if storage_order:  # column-major within each channel
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1])
        places = places.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    indices = np.full(y.shape, -1, np.int64)
    for tap, place in zip(windows.taps(x, lowest), windows.taps(places, -1), strict=True):
        np.copyto(indices, place, where=(indices < 0) & ((tap == y) | np.isnan(tap)))
    return y, indices


def average_pool(x: Array, *, count_include_pad: int = 0, **geometry: Any) -> Array:
    windows = Windows.over(x, **geometry)
    counts = []
    for axis in windows.axes:
        low, high = (-axis.before, axis.size + axis.after) if count_include_pad else (0, axis.size)
        # The specification leaves open whether what ceil_mode reaches past the padding counts.
        # It does in ONNX's stored dilated case. It does not in PyTorch, which has no dilation here.
        if count_include_pad and axis.dilation > 1:
            high += axis.stride
        positions = axis.positions()
        counts.append(((low <= positions) & (positions < high)).sum(1))
    return np.asarray(_window_sums(windows, x) / functools.reduce(np.multiply.outer, counts))


def lp_pool(x: Array, *, p: float = 2, **geometry: Any) -> Array:
    powers = np.abs(x, dtype=np.float64) ** p
    return _window_sums(Windows.over(x, **geometry), powers) ** (1 / p)


def max_roi_pool(x: Array, rois: Array, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Array:
    """Corners round to whole pixels and are inclusive; a bin outside the image is 0."""
    y = np.zeros((len(rois), x.shape[1], *pooled_shape), x.dtype)
    corners = rois[:, 1:] * spatial_scale
    corners = np.trunc(corners + np.copysign(0.5, corners)).astype(np.intp)
    for index, (left, top, right, bottom) in enumerate(corners):
        rows, columns = _bins(top, bottom, pooled_shape[0]), _bins(left, right, pooled_shape[1])
        for row, column in np.ndindex(*pooled_shape):
            region = x[int(rois[index, 0]), :, rows[row], columns[column]]
            if region.size:
                y[index, :, row, column] = region.max((1, 2))
    return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    size = max(last - first + 1, 1)
    return [
        slice(max(first + i * size // count, 0), max(first - (-(i + 1) * size // count), 0))
        for i in range(count)
    ]


def _window_sums(windows: Windows, x: Array) -> Array:
    sums = np.zeros((*x.shape[:2], *windows.counts), np.float64)
    for tap in windows.taps(x, 0):
        sums += tap
    return sums
