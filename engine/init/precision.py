"""Working in float32 while holding every value to a narrower float type."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import UsageError
from ..tensors.dtypes import FLOAT_FORMATS, Array, FloatFormat, dtype_name, dtype_named

_FLOAT32 = FLOAT_FORMATS["float32"]


@dataclass(frozen=True, slots=True)
class Precision:
    dtype: np.dtype[Any]
    limits: FloatFormat

    @property
    def working(self) -> np.dtype[Any]:
        """The dtype that the arithmetic is done in."""
        return np.dtype(np.float64 if self.dtype.itemsize > 4 else np.float32)

    def at_least(self, bound: float) -> float:
        """The smallest value of the dtype that is not below `bound`."""
        bound = max(bound, -self.limits.max)
        _, exponent = math.frexp(max(abs(bound), self.limits.smallest_normal))
        spacing = math.ldexp(self.limits.eps, exponent - 1)
        return math.ceil(bound / spacing) * spacing

    def round(self, x: Array) -> Array:
        """`x` as the dtype would hold it, still in the working dtype."""
        limits = self.limits
        if self.dtype.itemsize >= 4:
            return x
        if limits.exponent_bits == _FLOAT32.exponent_bits:
            return x.astype(self.dtype).astype(np.float32)
        # numpy's cast to float16 is twelve times slower on subnormals and overflows, which are
        # what we came to see. Adding a large number and taking it away makes the adder round.
        large = (x.view(np.uint32) & _FLOAT32.inf_bits).view(np.float32)
        np.clip(large, limits.smallest_normal, 2 ** math.ceil(math.log2(limits.max)), out=large)
        large *= 1.5 * limits.eps / _FLOAT32.eps
        rounded: Array = x + large
        rounded -= large
        beyond = np.abs(rounded) > limits.max
        if beyond.any():
            overflow = np.float32(np.inf).astype(self.dtype).astype(np.float32)
            return np.where(beyond, np.copysign(overflow, rounded), rounded)
        return rounded


def precision_of(dtype: DTypeLike) -> Precision:
    if isinstance(dtype, str) and dtype.lower() in ("float8", "fp8"):
        raise UsageError(
            f"dtype {dtype!r} has several formats: choose float8_e4m3fn or float8_e5m2"
        )
    try:
        name = dtype_name(dtype if isinstance(dtype, str) else np.dtype(dtype))
    except (TypeError, ValueError):
        name = repr(dtype)
    # An extended double holds every double, so it is filled from those.
    limits = FLOAT_FORMATS.get("float64" if name == np.dtype(np.longdouble).name else name)
    if limits is None or not limits.signed:
        raise UsageError(f"dtype must be a signed float type, such as float32, not {name}")
    return Precision(dtype_named(name), limits)
