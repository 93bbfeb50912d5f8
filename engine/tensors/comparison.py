"""How far one tensor is from a reference."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ShapeError
from . import kernel
from .arrays import Stored, as_stored
from .chunks import Block, blocks, flattened
from .dtypes import Array
from .locating import unravel
from .results import ALL_KINDS

# Small enough that both sides and their difference stay in the cache as float64.
_CHUNK = 1 << 15
# Sums of squares inside this range have neither overflowed nor lost their largest terms.
_SAFE_SQUARES = (1e-280, 1e300)
# Without these bits, a 64-bit integer fits float64's mantissa.
_LOW_BITS = (1 << 11) - 1


@dataclass(frozen=True, slots=True)
class Element:
    """One place, with what each side holds there."""

    coordinates: tuple[int, ...]
    value: Any
    reference: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """The errors cover the places finite on both sides; `mismatched` covers the rest."""

    max_abs_error: float = 0.0
    relative_error: float = 0.0  # ‖a − b‖₂ ÷ ‖b‖₂
    # Places that disagree at any tolerance: NaN or Inf on one side only or of different kinds,
    # or unequal integers, booleans or strings.
    mismatched: int = 0
    first_mismatch: Element | None = None
    worst: Element | None = None  # where the largest error lies; None if there is no error
    compared: int = 0  # places finite on both sides
    total_elements: int = 0
    reference_rms: float = 0.0
    reference_largest: float = 0.0
    exact: bool = False  # integers, booleans or strings, for which no tolerance applies

    @property
    def identical(self) -> bool:
        return self.mismatched == 0 and self.max_abs_error == 0

    def within(self, tolerance: float) -> bool:
        """Whether no place is mismatched and the relative error is at most `tolerance`."""
        return self.mismatched == 0 and self.relative_error <= tolerance


def compare(a: object, reference: object) -> Comparison:
    """Compare two tensors of one shape and any dtypes, in constant memory."""
    if _is_text(a) or _is_text(reference):
        return _compare_text(np.asarray(a), np.asarray(reference))
    left, right = as_stored(a), as_stored(reference)
    _check_shapes(left.shape, right.shape)
    exact = left.is_integer and right.is_integer
    error_norm, reference_norm = _Norm(), _Norm()
    largest_error = largest_reference = 0.0
    worst = first_mismatch = None
    mismatched = compared = offset = 0
    for block in blocks(left.shape, _CHUNK):
        ours, theirs = _chunk(left, block), _chunk(right, block)
        errors, sizes, wrong, finite = _chunk_errors(ours, theirs, exact)
        compared += finite
        if wrong is not None and (count := int(np.count_nonzero(wrong))):
            mismatched += count
            if first_mismatch is None:
                first_mismatch = offset + int(wrong.argmax())
        place = int(errors.argmax())
        if errors[place] > largest_error:
            largest_error, worst = float(errors[place]), offset + place
        top = float(sizes.max())
        largest_reference = max(largest_reference, top)
        error_norm.add(errors, float(errors[place]))
        reference_norm.add(sizes, top)
        offset += errors.size
    return Comparison(
        max_abs_error=largest_error,
        relative_error=error_norm.over(reference_norm),
        mismatched=mismatched,
        first_mismatch=_element(left, right, first_mismatch),
        worst=_element(left, right, worst),
        compared=compared,
        total_elements=left.data.size,
        reference_rms=reference_norm.rms(compared),
        reference_largest=largest_reference,
        exact=exact,
    )


def absolute_error(a: object, reference: object) -> Array:
    """|a − b| at each place, for a heatmap: 0 where both hold the same NaN or Inf, else NaN."""
    left, right = as_stored(a), as_stored(reference)
    _check_shapes(left.shape, right.shape)
    exact = left.is_integer and right.is_integer
    wide = max(left.data.itemsize, right.data.itemsize) > 4
    result = np.empty(left.shape, np.float64 if wide else np.float32)
    for block in blocks(left.shape, _CHUNK):
        ours, theirs = _chunk(left, block), _chunk(right, block)
        errors, _, wrong, _ = _chunk_errors(ours, theirs, exact)
        if wrong is not None and not exact:
            errors[wrong] = np.nan
        target = result[block or ...]
        target[...] = np.minimum(errors, np.finfo(result.dtype).max).reshape(target.shape)
    return result


class _Norm:
    """A running ‖x‖₂, kept as scale × √squares so that it neither overflows nor underflows."""

    def __init__(self) -> None:
        self.scale = 0.0
        self.squares = 0.0

    def add(self, sizes: Array, largest: float) -> None:
        if largest == 0 or self.scale == math.inf:
            return
        if largest > self.scale:
            self.squares *= (self.scale / largest) ** 2
            self.scale = largest
        if largest == math.inf:
            self.squares = 1.0
            return
        with np.errstate(all="ignore"):
            # einsum, since BLAS would wake its threads for each chunk
            squares = float(np.einsum("i,i", sizes, sizes))
            if _SAFE_SQUARES[0] < squares < _SAFE_SQUARES[1]:
                self.squares += squares / self.scale / self.scale
            else:
                self.squares += float(np.square(sizes / self.scale).sum())

    def over(self, other: _Norm) -> float:
        if self.scale == 0:
            return 0.0
        if other.scale == 0 or self.scale == math.inf:
            return math.inf
        return self.scale / other.scale * math.sqrt(self.squares / other.squares)

    def rms(self, count: int) -> float:
        return self.scale * math.sqrt(self.squares / count) if count else 0.0


def _chunk(tensor: Stored, block: Block) -> Stored:
    return flattened(tensor.holding(tensor.data[block or ...]))


def _chunk_errors(
    ours: Stored, theirs: Stored, exact: bool
) -> tuple[Array, Array, Array | None, int]:
    """|a − b| and |b| (0 where either is not finite), the mismatches, and the finite count."""
    a, b = ours.values(), theirs.values()
    with np.errstate(all="ignore"):
        if exact:
            unequal = a != b
            # Integers past 2⁵³ can differ and still round to one float.
            errors = np.maximum(np.abs(np.subtract(a, b, dtype=np.float64)), unequal)
            return errors, np.abs(b.astype(np.float64)), unequal, a.size
        wide = np.result_type(a.dtype, b.dtype, np.float64)
        errors = np.abs(_difference(a, b, wide)).astype(np.float64, copy=False)
        sizes = np.abs(b.astype(wide, copy=False)).astype(np.float64, copy=False)
    if math.isfinite(errors.max()):
        return errors, sizes, None, a.size
    skipped = kernel.mask(ours) | kernel.mask(theirs)
    errors[skipped] = sizes[skipped] = 0
    wrong = np.zeros(a.size, np.bool_)
    if wide.kind == "c":  # a kind says nothing of which part has it, nor of the other part
        wrong[skipped] = _unlike_in_a_part(a[skipped].astype(wide), b[skipped].astype(wide))
    else:
        for kind in ALL_KINDS:
            wrong |= kernel.mask(ours, (kind,)) != kernel.mask(theirs, (kind,))
    return errors, sizes, wrong, a.size - int(np.count_nonzero(skipped))


def _difference(a: Array, b: Array, wide: np.dtype[Any]) -> Array:
    """a − b or b − a. A 64-bit integer goes in two parts, since as a float it would be rounded."""
    for integers, other in ((a, b), (b, a)):
        if integers.dtype.kind in "iu" and integers.itemsize == 8:
            low = np.where(np.abs(integers, dtype=np.float64) < 2.0**53, 0, integers & _LOW_BITS)
            return np.asarray(np.subtract(integers - low, other, dtype=wide) + low)
    return np.asarray(np.subtract(a, b, dtype=wide))


def _unlike_in_a_part(a: Array, b: Array) -> Array:
    ours, theirs = (np.stack([z.real, z.imag]) for z in (a, b))
    return np.asarray(((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))).any(0))


def _element(left: Stored, right: Stored, flat_index: int | None) -> Element | None:
    if flat_index is None:
        return None
    coordinates = unravel(flat_index, left.shape)
    return Element(coordinates, left.item(coordinates), right.item(coordinates))


def _check_shapes(ours: tuple[int, ...], theirs: tuple[int, ...]) -> None:
    if ours != theirs:
        raise ShapeError(f"cannot compare shape {ours} with shape {theirs}")


def _is_text(x: object) -> bool:
    if not isinstance(x, np.ndarray):
        return False
    if x.dtype == object:
        return x.size == 0 or isinstance(x.flat[0], str | bytes)
    return x.dtype.kind in "UST"


def _compare_text(a: Array, b: Array) -> Comparison:
    _check_shapes(a.shape, b.shape)
    pairs = enumerate(zip(a.flat, b.flat, strict=True))
    wrong = [index for index, (ours, theirs) in pairs if _spelled(ours) != _spelled(theirs)]
    first = None
    if wrong:
        first = Element(unravel(wrong[0], a.shape), a.item(wrong[0]), b.item(wrong[0]))
    return Comparison(
        mismatched=len(wrong),
        first_mismatch=first,
        compared=a.size,
        total_elements=a.size,
        exact=True,
    )


def _spelled(item: object) -> object:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else item
