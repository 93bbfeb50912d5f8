"""The error function, which numpy lacks, to the last places of float32 and float64."""

import functools
import math
from typing import Any

import numpy as np

from .common import Array

_LIMIT = 6  # from here on erf is 1, in float64 too
_KNOTS_PER_UNIT = 2048  # a power of two, so the distance to a knot is exact
_CHUNK = 1 << 14  # the temporaries stay in cache


def erf(x: Array) -> Array:
    """Sums the Taylor series about the nearest knot of a table."""
    if x.dtype.kind != "f":  # opsets 9 to 12 allow integers
        return erf(x.astype(np.float64)).astype(x.dtype)
    series = _series(x.dtype)
    flat = x.reshape(-1)
    result = np.empty(flat.shape, x.dtype)
    for start in range(0, flat.size, _CHUNK):
        offset = np.clip(flat[start : start + _CHUNK], -_LIMIT, _LIMIT)
        offset *= _KNOTS_PER_UNIT
        knot = np.rint(offset)
        offset -= knot
        index = knot.astype(np.intp)
        index += _LIMIT * _KNOTS_PER_UNIT
        # NaN makes a wild index, but it stays in the offset.
        total = series[-1].take(index, mode="clip", out=result[start : start + _CHUNK])
        for coefficients in series[-2::-1]:
            total *= offset
            total += coefficients.take(index, mode="clip")
    return result.reshape(x.shape)


@functools.cache
def _series(dtype: np.dtype[Any]) -> list[Array]:
    """For each power of the offset, measured in knots, its coefficient at every knot."""
    knots = np.arange(-_LIMIT * _KNOTS_PER_UNIT, _LIMIT * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    derivatives = [
        np.array([math.erf(knot) for knot in knots.tolist()]),
        2 / math.sqrt(math.pi) * np.exp(-np.square(knots)),
    ]
    for n in range(2, 6 if dtype == np.float64 else 3):
        derivatives.append(-2 * knots * derivatives[n - 1] - 2 * (n - 2) * derivatives[n - 2])
    return [
        (derivative / math.factorial(n) / _KNOTS_PER_UNIT**n).astype(dtype)
        for n, derivative in enumerate(derivatives)
    ]
