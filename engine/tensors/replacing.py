"""Replacing NaN and Inf with numbers that the dtype can hold."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..errors import UsageError
from . import kernel
from .arrays import as_array, as_stored
from .chunks import in_memory_order, pieces
from .dtypes import (
    FLOAT_FORMATS,
    Array,
    dtype_name,
    dtype_named,
    float_format,
    is_complex,
    is_integer,
)
from .results import Kind

DEFAULT_FOR_INF = 1e4
_OPTIONS = {Kind.NAN: "nan", Kind.POS_INF: "pos_inf", Kind.NEG_INF: "neg_inf"}


def replace_nan_inf(
    x: object, *, nan: float = 0.0, pos_inf: float | None = None, neg_inf: float | None = None
) -> Array:
    """A copy of `x`, of the same dtype, with each NaN and Inf replaced.

    The infinities become ±10,000 by default, or the dtype's limit if that is smaller. A value that
    the dtype cannot hold is an error. A kind replaced by itself (`neg_inf=-math.inf`) is kept.
    The two parts of a complex number are replaced separately.
    """
    source = as_array(x)
    if is_integer(source.dtype):
        return source.copy()
    result = source.astype(source.dtype.newbyteorder("="), order="K")
    parts = in_memory_order(as_stored(result)).data.reshape(-1).view(_part_dtype(result.dtype))
    fillers = _fillers(parts.dtype, nan, pos_inf, neg_inf)
    for chunk in pieces(as_stored(parts)):
        for (kind, filler), count in zip(fillers.items(), kernel.tally(chunk), strict=True):
            if count and filler is not None:
                np.putmask(chunk.data, kernel.mask(chunk, (kind,)), filler)
    return result.astype(source.dtype, copy=False)


def _part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not is_complex(dtype):
        return dtype
    if dtype.type is np.clongdouble:
        return np.dtype(np.longdouble)
    return dtype_named(float_format(dtype).name)


def _fillers(
    dtype: np.dtype[Any], nan: float, pos_inf: float | None, neg_inf: float | None
) -> dict[Kind, Array | None]:
    """What to write for each kind, in stored form; None leaves it as it is."""
    layout = FLOAT_FORMATS.get(dtype_name(dtype), FLOAT_FORMATS["float64"])
    default = min(DEFAULT_FOR_INF, layout.max)
    wanted = {Kind.NAN: nan, Kind.POS_INF: pos_inf, Kind.NEG_INF: neg_inf}
    if layout.has_inf:
        wanted[Kind.POS_INF] = default if pos_inf is None else pos_inf
        wanted[Kind.NEG_INF] = -default if neg_inf is None else neg_inf
    if nan is None:
        raise UsageError("nan=None is not a number")
    fillers: dict[Kind, Array | None] = dict.fromkeys(wanted)
    for kind, given in wanted.items():
        if given is None:
            continue
        value = _number(given, _OPTIONS[kind])
        if not math.isfinite(value) and kernel.kind_of(value) is kind:
            continue
        with np.errstate(all="ignore"):
            filler = as_stored(np.array([value]).astype(dtype))
        held = float(filler.values()[0])
        too_large = abs(value) > layout.max * (1 + layout.eps / 2)  # some types saturate
        if too_large or not math.isfinite(held) or (held == 0) != (value == 0):
            raise UsageError(
                f"{_OPTIONS[kind]}={value:g} does not fit {dtype_name(dtype)}, whose magnitudes "
                f"run from {layout.smallest_subnormal:g} to {layout.max:g}"
            )
        fillers[kind] = filler.data
    return fillers


def _number(given: Any, option: str) -> float:
    try:
        if not isinstance(given, str | bytes | complex):
            return float(given)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{option}={given!r} is not a real number that a float can hold")
