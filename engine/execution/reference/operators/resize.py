"""Resize and Upsample, one axis at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .common import Array, Ints, along, choose

_CROP = "tf_crop_and_resize"
_TIE = 1e-6  # dividing by a rounded scale moves an exact half by about this much


@dataclass(frozen=True, slots=True)
class _Axis:
    """One axis to resize. Coordinates are float32, the type that ONNX gives to scales."""

    index: int
    old: int
    new: int
    scale: np.float32
    start: np.float32
    end: np.float32

    @property
    def is_unchanged(self) -> bool:
        return self.old == self.new and bool(self.scale == self.end == 1 and self.start == 0)


def _half_pixel(x: Array, axis: _Axis) -> Array:
    return (x + 0.5) / axis.scale - 0.5


def _half_pixel_symmetric(x: Array, axis: _Axis) -> Array:
    return axis.old / 2 * (1 - axis.new / (axis.scale * axis.old)) + _half_pixel(x, axis)


def _crop(x: Array, axis: _Axis) -> Array:
    if axis.new == 1:
        return x + 0.5 * (axis.start + axis.end) * (axis.old - 1)
    steps = x * (axis.end - axis.start) * (axis.old - 1) / (axis.new - 1)
    return axis.start * (axis.old - 1) + steps


# From coordinates in the output to coordinates in the input.
_TRANSFORMS: dict[str, Callable[[Array, _Axis], Array]] = {
    "align_corners": lambda x, axis: x * (axis.old - 1) / max(axis.new - 1, 1),
    "asymmetric": lambda x, axis: x / axis.scale,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) if axis.new > 1 else x,
    "tf_half_pixel_for_nn": lambda x, axis: (x + 0.5) / axis.scale,
    _CROP: _crop,
}

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
}

# How many neighbours on each side an interpolation reads.
RADII = {"linear": 1, "cubic": 2}


def interpolation_weights(distance: Array, mode: str, a: float = -0.75) -> Array:
    """The triangle filter, or Keys' cubic one with the coefficient `a`."""
    d = np.abs(distance)
    if mode == "linear":
        return np.asarray(np.maximum(1 - d, 0))
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return np.where(d >= 2, 0, np.where(d <= 1, near, far))


def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    opset: int,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    if opset < 11:
        roi, scales, coordinate_transformation_mode = None, roi, "asymmetric"
    transform = choose(
        "coordinate_transformation_mode", coordinate_transformation_mode, _TRANSFORMS
    )
    crops = coordinate_transformation_mode == _CROP
    plan = _plan(x, axes, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)
    y, outside = x, np.zeros((), bool)
    for axis in plan:
        if axis.is_unchanged:
            continue
        source = transform(np.arange(axis.new, dtype=np.float32), axis).astype(np.float64)
        if crops:
            outside = outside | along((source < 0) | (source > axis.old - 1), axis.index, x.ndim)
        if mode == "nearest":
            if opset < 11:
                nearest_mode = "ceil" if axis.scale < 1 else "floor"
            nearest = choose("nearest_mode", nearest_mode, _ROUNDINGS)(source)
            y = y.take(nearest.astype(np.intp), axis.index, mode="clip")
            continue
        stretch = max(1 / float(axis.scale), 1) if antialias else 1
        radius = math.ceil(choose("mode", mode, RADII) * stretch)
        places = np.floor(source).astype(np.intp) + np.arange(1 - radius, 1 + radius)[:, None]
        weights = interpolation_weights((places - source) / stretch, mode, cubic_coeff_a)
        if exclude_outside:
            weights[(places < 0) | (places >= axis.old)] = 0
        y = _blend(y, axis.index, places, weights / weights.sum(0))
    if y.dtype != x.dtype:
        limits = np.iinfo(x.dtype)
        y = np.clip(np.rint(y), limits.min, limits.max).astype(x.dtype)
    return np.where(outside, np.array(extrapolation_value).astype(x.dtype), y) if crops else y


def upsample(
    x: Array, scales: Array | Sequence[float] = (), *, opset: int, mode: str = "nearest"
) -> Array:
    return resize(x, np.asarray(scales, np.float32), opset=min(opset, 10), mode=mode)


def _plan(
    x: Array, axes: Ints, roi: Array | None, scales: Array | None, sizes: Array | None, policy: str
) -> list[_Axis]:
    axes = axes or range(x.ndim)
    old = np.array([x.shape[axis] for axis in axes], np.float32)
    starts, ends = np.zeros_like(old), np.ones_like(old)
    if roi is not None and roi.size:
        starts, ends = roi.astype(np.float32).reshape(2, -1)
    if sizes is not None and sizes.size:
        new, scales = sizes, sizes.astype(np.float32) / old
        if policy != "stretch":
            pick = choose(
                "keep_aspect_ratio_policy", policy, {"not_larger": min, "not_smaller": max}
            )
            scales = np.full_like(old, pick(scales))
            new = np.floor(scales * old + 0.5)
    elif scales is not None and scales.size:
        scales = scales.astype(np.float32)
        new = np.floor(old * scales)
    else:
        raise ValueError("it has neither scales nor sizes")
    rows = zip(axes, new, scales, starts, ends, strict=True)
    return [_Axis(axis, x.shape[axis], int(size), *rest) for axis, size, *rest in rows]


def _blend(x: Array, axis: int, places: Array, weights: Array) -> Array:
    """Sums neighbours by weight. Places outside the axis take the value at its edge."""
    weights = weights.astype(x.dtype if x.dtype.kind == "f" else np.float64)
    terms = (
        x.take(place, axis, mode="clip") * along(weight, axis, x.ndim)
        for place, weight in zip(places, weights, strict=True)
    )
    result: Array = next(terms)
    for term in terms:
        result += term
    return result
