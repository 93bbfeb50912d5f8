"""Means and variances, with rows rescaled where their squares would leave the dtype's range."""

from typing import NamedTuple

import numpy as np

from .common import Array
from .reductions import Axes, mean


class Moments(NamedTuple):
    """All are of x ÷ `unit`, which is 1 for an ordinary row."""

    values: Array  # less their mean, if they were centred
    centre: Array
    variance: Array  # the mean square of `values`
    unit: Array

    def deviation(self, epsilon: float) -> Array:
        return np.sqrt(self.variance + epsilon / self.unit / self.unit)


def moments(x: Array, axes: Axes, epsilon: float, *, centred: bool = True) -> Moments:
    """`epsilon` is what will be added to the variance, and so makes up for an underflow."""
    found = _moments(x, axes, np.ones((), x.dtype), centred)
    overflowed, vanished = np.isinf(found.variance), is_faint(found.variance + epsilon)
    if not (overflowed | vanished).any():
        return found
    unit = unit_of(x, axes)
    small_unit = np.clip(unit, abs(epsilon) ** 0.5, 1)
    unit = np.where(overflowed, unit, np.where(vanished, small_unit, 1))
    return _moments(x / unit, axes, unit, centred)


def unit_of(x: Array, axes: Axes) -> Array:
    """A power of two near each row's largest magnitude, so that dividing by it rounds nothing."""
    peak = np.abs(x).max(axes, keepdims=True, initial=0)
    _, exponent = np.frexp(np.where(np.isfinite(peak), peak, 1))
    return np.asarray(np.ldexp(np.ones_like(peak), exponent - 1))


def is_faint(squares: Array) -> Array:
    """Where a sum is so small that squares which underflowed would have counted in it."""
    limits = np.finfo(squares.dtype)
    return np.asarray(np.abs(squares) < limits.smallest_normal / limits.eps)


def _moments(x: Array, axes: Axes, unit: Array, centred: bool) -> Moments:
    centre = mean(x, axes) if centred else np.zeros((), x.dtype)
    values = x - centre if centred else x
    return Moments(values, centre, mean(np.square(values), axes), unit)
