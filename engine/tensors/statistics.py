"""Statistics of a tensor's finite values, which cannot overflow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from . import kernel
from .arrays import Stored, as_stored
from .chunks import flattened, in_memory_order, pieces
from .dtypes import FLOAT_FORMATS, Array

_CHUNK = 1 << 16
_WIDE = FLOAT_FORMATS["float64"]
_EXPONENTS = 1 << _WIDE.exponent_bits


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    edges: Array
    counts: Array


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Statistics:
    """Of the finite values alone; of their magnitudes, if they are complex."""

    finite_count: int
    zeros: int
    minimum: float
    maximum: float
    mean: float
    std: float
    histogram: Histogram
    magnitudes: Histogram  # of the values that are not 0, by octave; the edges are powers of two


def statistics(
    x: object, *, bins: int = 64, checkpoint: Callable[[], object] | None = None
) -> Statistics | None:
    """Two passes in constant memory; None if no value is finite. `checkpoint` may raise."""
    tensor = in_memory_order(as_stored(x))
    low, high = math.inf, -math.inf
    for values in _finite_values(tensor, checkpoint):
        low, high = min(low, float(values.min())), max(high, float(values.max()))
    if low > high:
        return None
    # Scaling by a power of two is exact, and brings every sum and square into range.
    exponent = max(math.frexp(max(-low, high))[1], -_WIDE.bias + 1)
    scale = math.ldexp(1, -exponent)
    start, width = low * scale, high * scale - low * scale
    count = zeros = 0
    mean = squares = 0.0
    by_value = np.zeros(bins + 1, np.int64)
    by_exponent = np.zeros(2 * _EXPONENTS, np.int64)
    for values in _finite_values(tensor, checkpoint):
        wide = values.astype(np.float64)
        zeros += int(np.count_nonzero(values == 0))
        exponents = (wide.view(np.uint64) >> _WIDE.mantissa_bits).view(np.int64)
        by_exponent += np.bincount(exponents, minlength=by_exponent.size)
        with np.errstate(under="ignore"):
            wide *= scale
            wide -= start
            places = (wide * (bins / width if width else 0)).astype(np.intp)
            by_value += np.bincount(places, minlength=bins + 1)
            own_mean = float(wide.mean())
            wide -= own_mean
            own_squares = float(np.einsum("i,i", wide, wide))
        # Chan's update, which does not cancel as a running sum of squares would.
        shift, total = own_mean - mean, count + wide.size
        squares += own_squares + shift * shift * count * wide.size / total
        mean += shift * wide.size / total
        count = total
    by_value[bins - 1] += by_value[bins]  # the maximum belongs to the last bin
    steps = np.linspace(0, 1, bins + 1)
    return Statistics(
        finite_count=count,
        zeros=zeros,
        minimum=low,
        maximum=high,
        mean=min(max((start + mean) / scale, low), high),
        std=min(math.sqrt(squares / count) / scale, _WIDE.max),
        histogram=(
            Histogram(low * (1 - steps) + high * steps, by_value[:bins])
            if width
            else Histogram(np.array([low, high]), by_value[:1])
        ),
        magnitudes=_octaves(by_exponent, zeros),
    )


def _finite_values(tensor: Stored, checkpoint: Callable[[], object] | None) -> Iterator[Array]:
    for piece in pieces(tensor, _CHUNK):
        if checkpoint:
            checkpoint()
        chunk = flattened(piece).as_ieee()
        bad = sum(kernel.tally(chunk))
        if bad < chunk.data.size:
            yield chunk.values()[~kernel.mask(chunk)] if bad else chunk.values()


def _octaves(by_sign_and_exponent: Array, zeros: int) -> Histogram:
    counts = by_sign_and_exponent.reshape(2, _EXPONENTS).sum(axis=0)
    counts[0] -= zeros
    used = np.flatnonzero(counts)
    if used.size == 0:
        return Histogram(np.ones(1), counts[:0])
    exponents = np.arange(used[0], used[-1] + 2) - _WIDE.bias
    with np.errstate(over="ignore", under="ignore"):
        edges = np.minimum(np.ldexp(1.0, exponents), _WIDE.max)
    return Histogram(edges, counts[used[0] : used[-1] + 1])
