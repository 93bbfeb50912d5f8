"""Drawing a weight in any float dtype, as a new array or in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import UsageError
from ..tensors.detection import has_nan_inf
from ..tensors.dtypes import Array
from .arguments import Seed, ShapeLike, as_shape, generator
from .distributions import Distribution
from .precision import Precision, precision_of
from .schemes import Initialiser


def sample(
    chosen: Initialiser,
    shape: ShapeLike | None,
    *,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """The same seed gives the same values in `out`, whatever its strides, as in a new array."""
    sizes, precision = _target(shape, dtype, out)
    law = chosen.law(sizes).distribution
    try:
        values = _draw(law, math.prod(sizes), precision, generator(seed)).reshape(sizes)
    except UsageError:
        raise
    except (MemoryError, ValueError) as error:
        raise UsageError(f"an array of shape {sizes} does not fit in memory") from error
    if out is None:
        return values
    out[...] = values
    return out


def _target(
    shape: ShapeLike | None, dtype: DTypeLike | None, out: Any
) -> tuple[tuple[int, ...], Precision]:
    if out is None:
        if shape is None:
            raise UsageError("give a shape, or an array to fill as out=")
        return as_shape(shape), precision_of(np.float32 if dtype is None else dtype)
    if not isinstance(out, np.ndarray):
        raise UsageError(f"out must be a numpy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise UsageError("out is read-only")
    if shape is not None and as_shape(shape) != out.shape:
        raise UsageError(f"out has shape {out.shape}, but shape is {as_shape(shape)}")
    precision = precision_of(out.dtype)
    if dtype is not None and (asked := precision_of(dtype).dtype).name != precision.dtype.name:
        raise UsageError(f"out is {precision.dtype.name}, but dtype is {asked.name}")
    return out.shape, precision


def _draw(law: Distribution, count: int, precision: Precision, rng: np.random.Generator) -> Array:
    name, largest = precision.dtype.name, precision.limits.max
    low, high = law.support
    with np.errstate(all="ignore"):
        values = law.draw(rng, count, precision.working)
        # Judged before the cast, since some narrow types saturate and would hide it.
        if has_nan_inf(values) or _peak(values) > largest:
            raise UsageError(f"the values ({law}) do not fit {name}, whose largest is {largest:g}")
        if law.std and math.isfinite(low):
            # Rounding must not carry a value past the bounds, nor onto a uniform's open end.
            least, most = precision.at_least(low), -precision.at_least(-high)
            if least > most:
                raise UsageError(f"{name} has no value within {law}")
            np.clip(values, least, most, out=values)
        return values.astype(precision.dtype, copy=False)


def _peak(values: Array) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))
