"""Operators that read an image between its pixels."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .common import Array, Ints, along, choose
from .convolution import kernel_of
from .resize import RADII, interpolation_weights
from .windows import Windows

_GRID_MODES = {
    "bicubic": "cubic",
    "bilinear": "linear",
    "cubic": "cubic",
    "linear": "linear",
    "nearest": "nearest",
}


def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    mode = choose("mode", mode, _GRID_MODES)

    def reflect(place: Array, size: int) -> Array:
        low, width = (0, size - 1) if align_corners else (-0.5, size)
        return low + width - np.abs((place - low) % (2 * width) - width) if width else place * 0

    folds: dict[str, Callable[[Array, int], Array]] = {
        "border": _clamp,
        "reflection": reflect,
        "zeros": _leave,
    }
    fold = choose("padding_mode", padding_mode, folds)
    y = np.empty((*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    for index, image in enumerate(x):
        # The grid lists the innermost axis first.
        normalised = np.moveaxis(grid[index], -1, 0)[::-1]
        points = [
            (values + 1) / 2 * (size - 1) if align_corners else ((values + 1) * size - 1) / 2
            for values, size in zip(normalised, image.shape[1:], strict=True)
        ]
        y[index] = _sample(image, points, mode, fold)
    return y


def deform_conv(
    x: Array,
    w: Array,
    offset: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    **geometry: Any,
) -> Array:
    kernel = kernel_of(w, kernel_shape)
    windows = Windows.over(x, kernel_shape=kernel, **geometry)
    rank, counts, taps = len(kernel), windows.counts, math.prod(kernel)
    # For each axis, the undeformed coordinates as (taps, *counts)
    regular = []
    for index, axis in enumerate(windows.axes):
        shape = [1] * 2 * rank
        shape[index], shape[rank + index] = axis.kernel, axis.count
        places = np.broadcast_to(axis.positions().T.reshape(shape), (*kernel, *counts))
        regular.append(places.reshape(taps, *counts))
    offset = offset.reshape(len(x), offset_group, taps, rank, *counts)
    filters = w.reshape(group, len(w) // group, -1)
    y = np.empty((len(x), len(w), *counts), x.dtype)
    for n, image in enumerate(x):
        parts = zip(np.split(image, offset_group), offset[n], strict=True)
        columns = np.stack(
            [
                _sample(part, list(regular + by.swapaxes(0, 1)), "linear", _leave)
                for part, by in parts
            ]
        )
        if mask is not None:
            columns *= mask[n].reshape(offset_group, 1, taps, *counts)
        y[n] = (filters @ columns.reshape(group, filters.shape[2], -1)).reshape(y.shape[1:])
    return y if bias is None else y + along(bias, 1, y.ndim)


def roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    opset: int,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    shift = choose(
        "coordinate_transformation_mode",
        coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "output_half_pixel"),
        {"half_pixel": 0.5, "output_half_pixel": 0.0},
    )
    averages = choose("mode", mode, {"avg": True, "max": False})
    bins = (output_height, output_width)
    y = np.zeros((len(rois), x.shape[1], *bins), x.dtype)
    for index, (left, top, right, bottom) in enumerate(rois * spatial_scale - shift):
        points, inside = [], []
        for start, end, count, size in zip(
            (top, left), (bottom, right), bins, x.shape[2:], strict=True
        ):
            step = (end - start if shift else max(end - start, 1)) / count
            samples = sampling_ratio or max(math.ceil(step), 0)
            line = start + (np.arange(count * samples) + 0.5) * step / max(samples, 1)
            points.append(_clamp(line, size))
            inside.append((line >= -1) & (line <= size))
        if not all(map(len, points)):
            continue
        terms = _terms(x[batch_indices[index]], np.ix_(*points), "linear", _clamp)
        # ONNX's stored outputs take the largest of the four weighted corners, not of their sum.
        values = np.sum(terms, 0) if averages else np.max(terms, 0)
        values = np.where(np.outer(*inside), values, 0)
        values = values.reshape(
            x.shape[1], output_height, -1, output_width, len(points[1]) // output_width
        )
        y[index] = values.mean((2, 4)) if averages else values.max((2, 4))
    return y


def _leave(place: Array, size: int) -> Array:
    return place


def _clamp(place: Array, size: int) -> Array:
    return np.clip(place, 0, size - 1)


def _sample(
    image: Array, points: Sequence[Array], mode: str, fold: Callable[[Array, int], Array]
) -> Array:
    return functools.reduce(np.add, _terms(image, points, mode, fold))


def _terms(
    image: Array, points: Sequence[Array], mode: str, fold: Callable[[Array, int], Array]
) -> list[Array]:
    """The weighted neighbours of some points, as (channels, *points), in an image (channels, ...).

    `points` has the coordinates along each axis. `fold` may bring a pixel's coordinate back
    into the image, and what stays outside is 0.
    """
    dtype = image.dtype if image.dtype.kind == "f" else np.float64
    neighbours = []
    for point, size in zip(points, image.shape[1:], strict=True):
        if mode == "nearest":
            pairs = [(np.rint(point), np.where(np.isnan(point), np.nan, 1))]
        else:
            places = (np.floor(point) + step for step in range(1 - RADII[mode], 1 + RADII[mode]))
            pairs = [(place, interpolation_weights(place - point, mode)) for place in places]
        neighbours.append([(fold(place, size), size, weight) for place, weight in pairs])
    terms = []
    for corner in itertools.product(*neighbours):
        indices: list[Any] = []
        inside, weights = np.ones((), bool), np.ones((), dtype)
        for place, size, weight in corner:
            within = (place >= 0) & (place < size)
            indices.append(np.where(within, place, 0).astype(np.intp))
            inside, weights = inside & within, weights * weight.astype(dtype)
        terms.append(np.where(inside, image[:, *indices], 0) * weights)
    return terms
