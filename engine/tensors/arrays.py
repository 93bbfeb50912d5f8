"""One adapter for every kind of array."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UsageError
from .dtypes import (
    FLOAT_FORMATS,
    Array,
    FloatFormat,
    dtype_name,
    dtype_named,
    float_format,
    is_complex,
    is_integer,
    is_numeric,
)


@dataclass(frozen=True, slots=True, eq=False)
class Stored:
    """A tensor as it lies in memory. Every function of this package takes one for an array.

    With a `format`, `data` holds bit patterns as unsigned integers. Without one it holds the
    numbers themselves: integers, complex numbers or extended precision.
    """

    data: Array
    format: FloatFormat | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype_name(self) -> str:
        return self.format.name if self.format else dtype_name(self.data.dtype)

    @property
    def is_integer(self) -> bool:
        return self.format is None and is_integer(self.data.dtype)

    def holding(self, data: Array) -> Stored:
        """Another view or piece of the same data."""
        return Stored(data, self.format)

    def packed(self) -> Stored:
        """In C order, aligned and in native byte order, which numpy's fast loops need."""
        data = self.data
        if not data.dtype.isnative:
            return self.holding(data.astype(data.dtype.newbyteorder("="), order="C"))
        flags = data.flags
        return self if flags.c_contiguous and flags.aligned else self.holding(data.copy())

    def values(self) -> Array:
        """The exact values in a type of numpy's own, at least 32 bits wide if floating."""
        data = self.packed().data
        if self.format:
            return self.format.decode(data)
        if data.dtype.type.__module__ == "numpy":
            return data
        if not (is_integer(data.dtype) or is_complex(data.dtype)):
            raise UsageError(f"nanscope does not know the type {data.dtype}: convert it to float32")
        return data.astype(np.complex64 if is_complex(data.dtype) else np.int8)

    def as_ieee(self) -> Stored:
        """Packed, in a format that has NaN and Inf. A complex number gives its magnitude."""
        if self.format and self.format.has_inf:
            return self.packed()
        values = self.values()
        if values.dtype.kind == "c" or values.itemsize > 8:
            return as_stored(_narrowed(values))
        return as_stored(values.astype(np.promote_types(values.dtype, np.float32), copy=False))

    def item(self, coordinates: tuple[int, ...]) -> Any:
        """One element, as a Python number."""
        index: tuple[Any, ...] = (*coordinates, np.newaxis)
        return self.holding(self.data[index]).values()[0].item()


def from_bits(bits: Array, dtype: str) -> Stored:
    """Read `bits`, of any type of the right width, as the named floating-point type."""
    layout = float_format(dtype)
    if is_complex(dtype) or bits.itemsize != layout.itemsize:
        raise UsageError(f"cannot read {bits.dtype} data as the bits of {dtype}")
    return Stored(_unsigned(bits, layout), layout)


def as_stored(x: object) -> Stored:
    """Anything that `as_array` takes, ready for scanning. Copies nothing that numpy can view."""
    if isinstance(x, Stored):
        return x
    if type(x) is not np.ndarray and _is_torch(x):
        return _from_torch(x)
    array = as_array(x)
    layout = FLOAT_FORMATS.get(dtype_name(array.dtype))
    return Stored(_unsigned(array, layout), layout) if layout else Stored(array)


def as_array(x: object) -> Array:
    """A numeric ndarray from whatever numpy converts, or a torch tensor; an error otherwise."""
    if type(x) is np.ndarray:
        array = x
    elif isinstance(x, Stored) or _is_torch(x):
        stored = as_stored(x)
        if stored.format is None:
            return stored.data
        dtype = dtype_named(stored.format.name)
        return stored.data.view(dtype if stored.data.dtype.isnative else dtype.newbyteorder())
    else:
        array = _converted(x)
    if is_numeric(array.dtype):
        return array
    if array.dtype == object:
        return _from_objects(array, type(x).__name__)
    found = {"U": "text", "S": "bytes", "T": "text"}.get(array.dtype.kind, f"{array.dtype} data")
    raise UsageError(f"cannot read {found} as numbers: pass a numeric array or tensor")


def _narrowed(values: Array) -> Array:
    """As float64, in which what was finite stays finite and what was not keeps its kind."""
    limit = np.finfo(np.float64).max
    with np.errstate(all="ignore"):
        if values.dtype.kind == "c":
            finite = np.abs(values.astype(np.promote_types(values.dtype, np.complex128)))
        else:
            finite = values
        bad = np.where(np.isinf(values.real), values.real, values.imag)
        real = np.where(np.isfinite(values), np.clip(finite, -limit, limit), bad)
        return np.where(np.isnan(values), np.nan, real).astype(np.float64)


def _unsigned(array: Array, layout: FloatFormat) -> Array:
    dtype = layout.unsigned_dtype
    return array.view(dtype if array.dtype.isnative else dtype.newbyteorder())


def _converted(x: Any) -> Array:
    if isinstance(x, Mapping):  # numpy would make an array of its keys
        raise UsageError(
            f"cannot read this {type(x).__name__} as one array: it is a collection, so pass "
            "each of its values, or give it to count_nan_inf, or its file's path to scan_files"
        )
    if isinstance(x, bytes | bytearray):  # numpy would take a bytearray for integers, always clean
        raise UsageError("cannot read bytes as numbers: pass np.frombuffer(data, dtype)")
    try:
        return np.asarray(x)
    except Exception as error:  # a foreign __array__ may raise anything
        raise UsageError(f"cannot read this {type(x).__name__} as an array: {error}") from error


def _from_objects(array: Array, source: str) -> Array:
    kinds = {type(item) for item in array.flat}
    strays = sorted(k.__name__ for k in kinds if not issubclass(k, numbers.Number | np.bool_))
    if strays:
        holding = "" if array.ndim == 0 else f", which holds {strays[0]},"
        raise UsageError(f"cannot read this {source}{holding} as numbers: pass an array or tensor")
    any_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    try:
        converted = array.astype(np.complex128 if any_complex else np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read this {source} as float64: {error}") from error
    infinite = np.isinf(converted)
    if (array[infinite] != converted[infinite]).any():
        raise UsageError(f"this {source} holds a finite number that is too large for float64")
    return converted


def _is_torch(x: object) -> bool:
    # Whoever holds a torch tensor has imported torch already.
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def _from_torch(tensor: Any) -> Stored:
    torch = sys.modules["torch"]
    name = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_nested:
        raise UsageError("a nested torch tensor has no one shape: pass each of tensor.unbind()")
    try:
        tensor = tensor.detach()
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        if tensor.layout != torch.strided:
            tensor = tensor.to_dense()
        tensor = tensor.cpu().resolve_conj().resolve_neg()
        if name == "complex32":
            tensor = tensor.to(torch.complex64)
        if layout := FLOAT_FORMATS.get(name):
            integers = getattr(torch, f"int{8 * layout.itemsize}")
            return from_bits(tensor.view(integers).numpy(), name)
        return as_stored(tensor.numpy())
    except (RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]  # the rest may list every backend
        raise UsageError(f"cannot read this torch {name} tensor: {cause}") from error
