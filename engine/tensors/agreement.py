"""When two tensors agree: bounds on the relative error and on each element, and no lost slice."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..quantities import as_tolerance
from ..wording import counted, figure
from .chunks import Block, blocks
from .comparison import Comparison, Element, compare
from .dtypes import dtype_name, is_numeric
from .fillers import ADDED_FILLER, EQUAL_FILLER
from .lost_slices import lost_slice
from .results import format_coordinates

_CHUNK = 1 << 15
_ELEMENT_PER_TOLERANCE = 10


class Precision(IntEnum):
    """The coarsest arithmetic on the way to a tensor. Take the `max` of those met."""

    FULL = 0
    FLOAT16 = 1
    BFLOAT16 = 2

    @classmethod
    def of(cls, value: object) -> Precision:
        if isinstance(value, list):
            return max(map(cls.of, value), default=cls.FULL)
        dtype = getattr(value, "dtype", None)
        return cls.FULL if dtype is None else _PRECISIONS.get(dtype_name(dtype), cls.FULL)


_PRECISIONS = {"float16": Precision.FLOAT16, "bfloat16": Precision.BFLOAT16}


@dataclass(frozen=True, slots=True)
class Tolerance:
    relative: float  # on ‖a − b‖₂ ÷ ‖b‖₂
    element: float  # on |a − b| ÷ (|b| + the root mean square of b), at every place

    @classmethod
    def for_precision(cls, precision: Precision, relative: float | None = None) -> Tolerance:
        """The default, or the user's `relative`, which may widen the element bound too."""
        default = _DEFAULTS[precision]
        if relative is None:
            return default
        return cls(relative, max(default.element, _ELEMENT_PER_TOLERANCE * relative))


# docs/run.md gives the margins that real models leave under the element bounds.
_DEFAULTS = {
    Precision.FULL: Tolerance(1e-4, 2e-3),
    Precision.FLOAT16: Tolerance(1e-2, 0.25),
    Precision.BFLOAT16: Tolerance(5e-2, 0.75),
}


@dataclass(frozen=True, slots=True)
class Agreement:
    comparison: Comparison | None  # None when the two cannot be laid over one another
    reason: str | None  # why they disagree
    has_lost_slice: bool = False  # which the reason then names

    @property
    def agrees(self) -> bool:
        return self.reason is None

    @property
    def relative_error(self) -> float:
        return math.inf if self.comparison is None else self.comparison.relative_error

    @property
    def max_abs_error(self) -> float:
        return math.inf if self.comparison is None else self.comparison.max_abs_error

    def badness(self) -> tuple[bool, float]:
        """A key by which `max` finds the worst."""
        return not self.agrees, self.relative_error


def check_tolerance(tolerance: object) -> float | None:
    """The user's tolerance as a float; None stands for the defaults."""
    return None if tolerance is None else as_tolerance(tolerance)


def judge(value: NDArray[Any], reference: NDArray[Any], tolerance: Tolerance) -> Agreement:
    """Compare two arrays of any dtypes. A reason gives `value`'s side first."""
    if value.shape != reference.shape:
        return Agreement(None, f"the shape is {value.shape} against {reference.shape}")
    if is_numeric(value.dtype) != is_numeric(reference.dtype):
        return Agreement(None, f"the dtype is {value.dtype} against {reference.dtype}")
    found = compare(value, reference)
    reason = None
    if found.first_mismatch is not None:
        how = "unequal" if found.exact else "at odds over NaN or Inf"
        share = f"{found.mismatched:,} of {counted(found.total_elements, 'value')}"
        reason = f"{share} {how}: {_spell(found.first_mismatch)}"
    elif found.relative_error > tolerance.relative and found.worst is not None:
        error = f"relative error {figure(found.relative_error)} is past {tolerance.relative:g}"
        error = error if found.reference_largest else "the reference is all zeros"
        reason = f"{error}; at worst {_spell(found.worst)}"
    elif _may_be_far_off(found, tolerance):
        excess, element = worst_element(value, reference)
        if excess > tolerance.element and element is not None:
            reason = f"one element is far off: {_spell(element)}"
    may_have_lost = found.max_abs_error > 0 and not found.exact
    if may_have_lost and (lost := lost_slice(value, reference, tolerance.relative)):
        return Agreement(found, f"{reason}; {lost}" if reason else lost, has_lost_slice=True)
    return Agreement(found, reason)


def worst_element(value: NDArray[Any], reference: NDArray[Any]) -> tuple[float, Element | None]:
    """The largest |a − b| ÷ (|b| + the root mean square of b), and its place."""
    scale = _scale(value, reference)
    worst, element = 0.0, None
    for block, errors, sizes, _ in _chunks(value, reference):
        with np.errstate(over="ignore"):
            excess = errors / (sizes + scale)
        offsets = np.unravel_index(excess.argmax(), excess.shape)
        if excess[offsets] > worst:
            place = tuple(int(s.start + offset) for s, offset in zip(block, offsets, strict=True))
            worst, element = float(excess[offsets]), Element(place, value[place], reference[place])
    return worst, element


def _scale(value: NDArray[Any], reference: NDArray[Any]) -> float:
    """The root mean square of b without its mask fillers; never 0."""

    def ordinary_sizes() -> Iterator[NDArray[Any]]:
        return (sizes[is_ordinary] for _, _, sizes, is_ordinary in _chunks(value, reference))

    top = max((float(sizes.max(initial=0)) for sizes in ordinary_sizes()), default=0.0) or 1.0
    squares, count = 0.0, 0
    for sizes in ordinary_sizes():
        squares += float(np.square(sizes / top).sum())
        count += sizes.size
    return top * math.sqrt(squares / max(count, 1)) or float(np.finfo(np.float64).tiny)


def _may_be_far_off(found: Comparison, tolerance: Tolerance) -> bool:
    if found.max_abs_error == 0:
        return False
    may_have_fillers = found.reference_largest >= -ADDED_FILLER
    return may_have_fillers or found.max_abs_error > tolerance.element * found.reference_rms


def _chunks(
    value: NDArray[Any], reference: NDArray[Any]
) -> Iterator[tuple[Block, NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Each block's |a − b| and |b|, zero where not finite, and which places set the scale."""
    wide = np.complex128 if "c" in (value.dtype.kind, reference.dtype.kind) else np.float64
    for block in blocks(value.shape, _CHUNK):
        with np.errstate(all="ignore"):
            ours, theirs = (np.asarray(array[block], wide) for array in (value, reference))
            errors, sizes = np.abs(ours - theirs), np.abs(theirs)
        finite = np.isfinite(errors)
        filler = (theirs.real <= ADDED_FILLER) | ((errors == 0) & (sizes >= EQUAL_FILLER))
        yield block, np.where(finite, errors, 0), np.where(finite, sizes, 0), finite & ~filler


def _spell(element: Element) -> str:
    sides = (element.value, element.reference)
    digits = next((n for n in (4, 7) if len({_number(side, n) for side in sides}) == 2), 17)
    if any(isinstance(side, int | np.integer) for side in sides):  # which is spelled in full
        digits = 17
    ours, theirs = (_number(side, digits) for side in sides)
    return f"{ours} against {theirs} at {format_coordinates(element.coordinates)}"


def _number(number: Any, digits: int) -> str:
    plain = number.item() if isinstance(number, np.generic) else number
    if isinstance(plain, complex):
        return f"{plain:.{digits}g}"
    return figure(plain, digits).removeprefix("+") if isinstance(plain, float) else repr(plain)
