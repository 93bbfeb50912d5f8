"""Carrying a value from one model into the other, which may hold it in another form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from ...tensors.detection import survey
from ...tensors.dtypes import Array, float_format, is_float, is_integer, is_numeric
from ...tensors.values import Value

DType: TypeAlias = "np.dtype[Any] | None"


@dataclass(frozen=True, slots=True, eq=False)
class Quantised:
    """How integers stand for real numbers: (integer − zero_point) × scale.

    Both broadcast against the tensor, and `zero_point` has its dtype.
    """

    scale: Array
    zero_point: Array


@dataclass(frozen=True, slots=True)
class Link:
    """The tensor of B that stands for one of A's, and how its values are encoded."""

    name: str
    quantised: Quantised | None = None
    aliases: tuple[Link, ...] = ()  # other forms in which B's nodes read the same numbers
    is_transposed: bool = False  # a weight; `quantised` broadcasts against it as A has it

    @property
    def forms(self) -> tuple[Link, ...]:
        return self, *self.aliases

    def form(self, name: str) -> Link:
        """The one of its forms that B calls `name`."""
        return next(one for one in self.forms if one.name == name)

    def decoded(self, value: Value) -> Value:
        """B's value as the numbers that it stands for."""
        if self.quantised is None or not isinstance(value, np.ndarray):
            return value
        steps = value.astype(np.float32)
        steps -= _float32(self.quantised.zero_point)
        steps *= _float32(self.quantised.scale)
        return steps

    def encoded(self, value: Value, dtype: DType) -> Value:
        """A's value as B holds it. Unless it is quantised, pass it through `clipped` first."""
        if self.quantised is None or not isinstance(value, np.ndarray):
            return cast(value, dtype)
        zero = self.quantised.zero_point
        limits = ml_dtypes.iinfo(zero.dtype)
        with np.errstate(all="ignore"):
            steps = np.asarray(_float32(value) / _float32(self.quantised.scale))
            np.rint(steps, out=steps)
            steps += _float32(zero)
            steps.clip(limits.min, limits.max, out=steps)
        steps[np.isnan(steps)] = 0
        return steps.astype(zero.dtype)

    def clipped(self, value: Value, dtype: DType) -> Value:
        """A's value with its finite numbers brought into B's range; `value` itself if they fit."""
        if not isinstance(value, np.ndarray) or dtype is None or dtype == value.dtype:
            return value
        if overflows(value, dtype):
            low, high = -float_format(dtype).max, float_format(dtype).max
        elif is_integer(dtype) and "bool" not in (dtype.name, value.dtype.name):
            limits = ml_dtypes.iinfo(dtype)
            low, high = limits.min, limits.max
        else:
            return value
        with np.errstate(all="ignore"):
            outside = np.isfinite(value) & ((value < low) | (value > high))
            if not outside.any():
                return value
            return np.where(outside, np.clip(value, low, high), value).astype(value.dtype)


def _float32(values: Array) -> Array:
    return values.astype(np.float32, copy=False)


def dtype_of(value: Value) -> DType:
    """A tensor's dtype, or that of a sequence's tensors."""
    if isinstance(value, list):
        return dtype_of(value[0]) if value else None
    return value.dtype if isinstance(value, np.ndarray) else None


def cast(value: Value, dtype: DType) -> Value:
    """A tensor or sequence of numbers in another dtype. Anything else comes back as it is."""
    if isinstance(value, list):
        return [cast(item, dtype) for item in value]
    if not isinstance(value, np.ndarray) or dtype is None:
        return value
    if not (is_numeric(dtype) and is_numeric(value.dtype)):
        return value
    with np.errstate(all="ignore"):
        return value.astype(dtype, copy=False)


def overflows(value: Array, dtype: np.dtype[Any]) -> bool:
    """Whether a finite number of `value` is past the range of a floating-point dtype."""
    if value.dtype == dtype or not (is_float(value.dtype) and is_float(dtype)):
        return False
    return survey(value)[1] > float_format(dtype).max
