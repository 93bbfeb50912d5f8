"""The scan kernel: what one packed chunk holds.

numpy's float predicates are slow on narrow types, and integer reductions are not. Read as
integers, the floats of one sign sort by magnitude, with Inf and then NaN on top. So the signed
maximum is the worst positive value and the unsigned maximum the worst negative one, and those two
numbers prove a chunk clean and give its largest magnitude.

Work of one pass takes the whole chunk. Work of several goes through it in parts that stay in the
core's own cache, so that memory is read once.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Collection
from functools import reduce

import numpy as np

from .arrays import Stored
from .cache import resident_bytes
from .dtypes import Array, FloatFormat
from .results import ALL_KINDS, Kind

Tally = tuple[int, int, int]  # NaN, +Inf, -Inf
NOTHING: Tally = (0, 0, 0)

PART_BYTES = resident_bytes()

_LONG = 1 << 17
_GLANCE = 256  # values; so few that Python's integers test them faster than a call of numpy
_TWO_OR_MORE = 0x4000  # the top exponent bit, in both 16-bit formats
_IN_A_GLANCE, _IN_A_WORD = (sum(_TWO_OR_MORE << 16 * i for i in range(n)) for n in (_GLANCE, 4))

_maximum = np.maximum.reduce  # skips the Python layer of ndarray.max
_or = np.bitwise_or.reduce


def tally(chunk: Stored) -> Tally:
    """Count the bad values of a packed vector that is not empty."""
    layout = chunk.format
    if layout is None:
        values = chunk.values()
        return NOTHING if np.isfinite(values.view(values.real.dtype)).all() else plain_tally(chunk)
    if not layout.has_inf:
        return sum(_count(chunk.data == bits) for bits in layout.nan_patterns), 0, 0
    if layout.name == "float32":
        return _tally_float32(layout.decode(chunk.data))
    if layout.itemsize == 2 and _all_small(chunk.data):
        return NOTHING
    found = last = NOTHING
    for part in _parts(chunk.data):
        # After a part with NaN or +Inf, a pass to rule those out is nearly always wasted.
        positive = layout.sign_bit if last[0] or last[1] else _top(part.view(layout.signed_dtype))
        last = _tally_ieee(part, layout, positive, _top(part) - layout.sign_bit)
        if last is not NOTHING:
            found = added(found, last)
    return found


def added(a: Tally, b: Tally) -> Tally:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def tally_and_largest(chunk: Stored) -> tuple[Tally, float]:
    """`tally`, and the largest finite magnitude, which is 0 when there is none."""
    layout, bits = chunk.format, chunk.data
    if layout is None:
        return NOTHING if chunk.is_integer else tally(chunk), _plain_largest(chunk.values())
    if not layout.has_inf:
        found = tally(chunk)
        finite = bits[~mask(chunk)] if found[0] else bits
        top = int(_maximum(finite & (layout.sign_bit - 1), initial=0))
        return found, layout.magnitude(top) if finite.size else 0.0
    found, top = NOTHING, 0
    for part in _parts(bits):
        positive, negative = _top(part.view(layout.signed_dtype)), _top(part) - layout.sign_bit
        if max(positive, negative) < layout.inf_bits:
            top = max(top, positive, negative)
        else:
            top = max(top, _top_of_finite(part, layout))
            found = added(found, _tally_ieee(part, layout, positive, negative))
    return found, layout.magnitude(top)


def mask(chunk: Stored, kinds: Collection[Kind] = ALL_KINDS) -> Array:
    """Where a packed chunk, of any shape but (), holds one of `kinds`."""
    layout, bits = chunk.format, chunk.data
    if layout is None or not layout.has_inf:
        return plain_mask(chunk, kinds)
    if len(kinds) == len(ALL_KINDS):
        if layout.itemsize >= 4:
            return ~np.isfinite(layout.decode(bits))
        return np.asarray((bits & layout.inf_bits) == layout.inf_bits)
    return reduce(np.logical_or, (_ieee_mask(bits, layout, kind) for kind in kinds))


def plain_tally(chunk: Stored) -> Tally:
    """`tally` by numpy's own predicates: the kernel's oracle and its baseline."""
    values = _plain_values(chunk)
    if np.isfinite(values).all():
        return NOTHING
    nan, pos_inf, neg_inf = (_count(_predicate(values, kind)) for kind in ALL_KINDS)
    return nan, pos_inf, neg_inf


def plain_mask(chunk: Stored, kinds: Collection[Kind] = ALL_KINDS) -> Array:
    """`mask` by numpy's own predicates."""
    values = _plain_values(chunk)
    if len(kinds) == len(ALL_KINDS):
        return ~np.isfinite(values)
    return reduce(np.logical_or, (_predicate(values, kind) for kind in kinds))


def kind_of(value: complex) -> Kind:
    """The kind of one value that is not finite."""
    if value != value:
        return Kind.NAN
    part = value.real if abs(value.real) == np.inf else value.imag
    return Kind.POS_INF if part > 0 else Kind.NEG_INF


def _parts(vector: Array) -> list[Array]:
    step = PART_BYTES // vector.itemsize
    if vector.size <= step:
        return [vector]
    return [vector[at : at + step] for at in range(0, vector.size, step)]


def _top(integers: Array) -> int:
    # argmax holds the interpreter lock for less time, but it copies a read-only array.
    return int(integers.item(integers.argmax()) if integers.flags.writeable else _maximum(integers))


def _top_of_finite(bits: Array, layout: FloatFormat) -> int:
    # Lift the magnitudes until Inf reaches the sign bit: what is not finite turns negative.
    lift = layout.sign_bit - layout.inf_bits
    lifted = bits & (layout.sign_bit - 1)
    lifted += lift
    return _top(lifted.view(layout.signed_dtype)) - lift


def _all_small(bits: Array) -> bool:
    """Whether every magnitude is below 2, as in most weights: one pass can show that, not two."""
    if bits.size < _LONG or bits.size % 4:
        return False
    if int.from_bytes(bits[:_GLANCE].tobytes(), sys.byteorder) & _IN_A_GLANCE:
        return False
    return not int(_or(bits.view(np.uint64))) & _IN_A_WORD


def _tally_float32(values: Array) -> Tally:
    # One BLAS pass, at the speed of memory, and vdot never warns. A sum of squares is finite only
    # if every value is, and NaN only if one is. If it merely overflowed, the counts are zero.
    squares = np.vdot(values, values)
    if math.isfinite(squares):
        return NOTHING
    return reduce(added, (_count_float32(part, math.isnan(squares)) for part in _parts(values)))


def _count_float32(values: Array, may_hold_nan: bool) -> Tally:
    nan = _count(np.isnan(values)) if may_hold_nan else 0
    inf = values.size - nan - _count(np.isfinite(values))
    pos_inf = _count(_predicate(values, Kind.POS_INF)) if inf else 0
    return nan, pos_inf, inf - pos_inf


def _tally_ieee(bits: Array, layout: FloatFormat, positive: int, negative: int) -> Tally:
    """`positive` and `negative` are at least the bits of the largest magnitude of that sign."""
    inf = layout.inf_bits
    if positive < inf and negative < inf:
        return NOTHING
    nan = pos_inf = neg_inf = 0
    if positive >= inf:
        pos_inf = _count(bits == inf)
    if positive > inf:
        nan += _count(bits.view(layout.signed_dtype) > inf)
    if negative >= inf:
        neg_inf = _count(bits == (inf | layout.sign_bit))
    if negative > inf:
        nan += _count(bits > (inf | layout.sign_bit))
    return nan, pos_inf, neg_inf


def _ieee_mask(bits: Array, layout: FloatFormat, kind: Kind) -> Array:
    if kind is Kind.NAN:
        return np.asarray((bits & (layout.sign_bit - 1)) > layout.inf_bits)
    return np.equal(bits, layout.inf_bits | (layout.sign_bit if kind is Kind.NEG_INF else 0))


def _plain_values(chunk: Stored) -> Array:
    return chunk.data.view(np.float16) if chunk.dtype_name == "float16" else chunk.values()


def _predicate(values: Array, kind: Kind) -> Array:
    """A complex number is NaN if either part is; otherwise its first infinite part decides."""
    if kind is Kind.NAN:
        return np.isnan(values)
    if values.dtype.kind == "c":
        part = np.where(np.isinf(values.real), values.real, values.imag)
        return np.where(np.isnan(values), False, _predicate(part, kind))
    with np.errstate(invalid="ignore"):  # signalling NaN
        return np.equal(values, np.inf if kind is Kind.POS_INF else -np.inf)


def _plain_largest(values: Array) -> float:
    if values.dtype.kind in "biu":
        return float(max(int(values.max()), -int(values.min())))
    with np.errstate(over="ignore"):
        largest = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    return min(largest, float(np.finfo(np.float64).max))


def _count(flags: Array) -> int:
    return int(np.count_nonzero(flags))
