"""What we know about each dtype: its limits and its bit patterns, without importing ml_dtypes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UsageError

Array = NDArray[Any]
DType = np.dtype[Any] | type | str


class Specials(Enum):
    """Which bit patterns a format sets aside for NaN and Inf."""

    IEEE = auto()  # the top exponent: Inf with an empty mantissa, NaN otherwise
    TOP_IS_NAN = auto()  # no Inf; the largest magnitude is NaN
    MINUS_ZERO_IS_NAN = auto()  # no Inf, and no -0
    NONE = auto()


@dataclass(frozen=True)
class FloatFormat:
    """A binary floating-point format. Its limits follow from its layout."""

    name: str
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials
    signed: bool = True

    @cached_property
    def sign_bit(self) -> int:
        """The first bit above the magnitude."""
        return 1 << (self.exponent_bits + self.mantissa_bits)

    @cached_property
    def itemsize(self) -> int:
        return math.ceil((self.signed + self.exponent_bits + self.mantissa_bits) / 8)

    @cached_property
    def unsigned_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.itemsize}")

    @cached_property
    def signed_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"i{self.itemsize}")

    @property
    def has_inf(self) -> bool:
        return self.specials is Specials.IEEE

    @cached_property
    def inf_bits(self) -> int:
        """The bits of +Inf, in a format that has it."""
        return self.sign_bit - (1 << self.mantissa_bits)

    @cached_property
    def nan_patterns(self) -> tuple[int, ...]:
        """The bits of each NaN, in a format that has no Inf."""
        if self.specials is Specials.TOP_IS_NAN:
            top = self.sign_bit - 1
            return (top, top | self.sign_bit) if self.signed else (top,)
        return (self.sign_bit,) if self.specials is Specials.MINUS_ZERO_IS_NAN else ()

    @cached_property
    def max(self) -> float:
        if self.has_inf:
            return self.magnitude(self.inf_bits - 1)
        return self.magnitude(self.sign_bit - 1 - (self.specials is Specials.TOP_IS_NAN))

    @property
    def eps(self) -> float:
        return math.ldexp(1, -self.mantissa_bits)

    @property
    def smallest_normal(self) -> float:
        return self.magnitude(1 << self.mantissa_bits if self.mantissa_bits else 0)

    @property
    def smallest_subnormal(self) -> float:
        return self.magnitude(1 if self.mantissa_bits else 0)

    def magnitude(self, bits: int) -> float:
        """The value of a finite pattern without its sign bit."""
        exponent, fraction = divmod(bits, 1 << self.mantissa_bits)
        if exponent == 0 and self.mantissa_bits:  # without a mantissa there are no subnormals
            return math.ldexp(fraction, 1 - self.bias - self.mantissa_bits)
        whole = fraction + (1 << self.mantissa_bits)
        return math.ldexp(whole, exponent - self.bias - self.mantissa_bits)

    def decode(self, bits: Array) -> Array:
        """The exact values of native bit patterns, as float32 or float64."""
        if self.itemsize >= 4:
            return bits.view(f"f{self.itemsize}")
        if self.name == "bfloat16":
            return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)
        return np.asarray(self._values.take(bits))

    @cached_property
    def _values(self) -> Array:
        if self.name == "float16":
            with np.errstate(invalid="ignore"):
                return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
        return np.array([self._value(bits) for bits in range(256)], np.float32)

    def _value(self, bits: int) -> float:
        negative, rest = divmod(bits, self.sign_bit)
        if bits in self.nan_patterns or (self.has_inf and rest > self.inf_bits):
            return math.nan
        size = math.inf if self.has_inf and rest == self.inf_bits else self.magnitude(rest)
        return -size if negative else size


FLOAT_FORMATS = {
    row.name: row
    for row in (
        FloatFormat("float64", 11, 52, 1023, Specials.IEEE),
        FloatFormat("float32", 8, 23, 127, Specials.IEEE),
        FloatFormat("float16", 5, 10, 15, Specials.IEEE),
        FloatFormat("bfloat16", 8, 7, 127, Specials.IEEE),
        FloatFormat("float8_e5m2", 5, 2, 15, Specials.IEEE),
        FloatFormat("float8_e4m3", 4, 3, 7, Specials.IEEE),
        FloatFormat("float8_e3m4", 3, 4, 3, Specials.IEEE),
        FloatFormat("float8_e4m3fn", 4, 3, 7, Specials.TOP_IS_NAN),
        FloatFormat("float8_e4m3fnuz", 4, 3, 8, Specials.MINUS_ZERO_IS_NAN),
        FloatFormat("float8_e4m3b11fnuz", 4, 3, 11, Specials.MINUS_ZERO_IS_NAN),
        FloatFormat("float8_e5m2fnuz", 5, 2, 16, Specials.MINUS_ZERO_IS_NAN),
        FloatFormat("float8_e5m3fnu", 5, 3, 15, Specials.TOP_IS_NAN, signed=False),
        FloatFormat("float8_e8m0fnu", 8, 0, 127, Specials.TOP_IS_NAN, signed=False),
        FloatFormat("float6_e3m2fn", 3, 2, 3, Specials.NONE),
        FloatFormat("float6_e2m3fn", 2, 3, 1, Specials.NONE),
        FloatFormat("float4_e2m1fn", 2, 1, 1, Specials.NONE),
    )
}
_SMALL_INTEGERS = frozenset({"int1", "int2", "int4", "uint1", "uint2", "uint4"})
_COMPLEX_PARTS = {
    "complex128": "float64",
    "complex64": "float32",
    "complex32": "float16",
    "bcomplex32": "bfloat16",
}
_FROM_NUMPY = frozenset({"float64", "float32", "float16", "complex128", "complex64"})
_FROM_ML_DTYPES = {*FLOAT_FORMATS, *_SMALL_INTEGERS, *_COMPLEX_PARTS} - _FROM_NUMPY
_ALIASES = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
}


@lru_cache(maxsize=256)
def dtype_name(dtype: DType) -> str:
    """The usual name, whatever the byte order. numpy takes microseconds to spell it, so cache."""
    if isinstance(dtype, str) and (name := _ALIASES.get(dtype, dtype)) in _FROM_ML_DTYPES:
        return name
    return (dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)).name


def dtype_named(name: str) -> np.dtype[Any]:
    """The numpy dtype called `name`. Imports ml_dtypes only for the types that need it."""
    name = _ALIASES.get(name, name)
    if name in _FROM_ML_DTYPES:
        import ml_dtypes

        if not hasattr(ml_dtypes, name):
            raise UsageError(f"{name} needs a newer ml_dtypes than {ml_dtypes.__version__}")
        name = getattr(ml_dtypes, name)
    try:
        return np.dtype(name)
    except (TypeError, ValueError, SyntaxError) as error:
        raise UsageError(
            f"unknown dtype {name!r}: use a name such as float32, bfloat16, float8_e4m3fn or int64"
        ) from error


def is_float(dtype: DType) -> bool:
    """Whether this is a real floating-point type, of any width."""
    return dtype_name(dtype).startswith(("float", "bfloat"))


def is_complex(dtype: DType) -> bool:
    return dtype_name(dtype).startswith(("complex", "bcomplex"))


def is_integer(dtype: DType) -> bool:
    """Whether this is an integer or boolean type, whose values are exact and always finite."""
    return dtype_name(dtype).startswith(("int", "uint", "bool"))


def is_numeric(dtype: DType) -> bool:
    return is_float(dtype) or is_integer(dtype) or is_complex(dtype)


def float_format(dtype: DType) -> FloatFormat:
    """The format of a floating-point type, or of each part of a complex one."""
    name = dtype_name(dtype)
    try:
        return FLOAT_FORMATS[_COMPLEX_PARTS.get(name, name)]
    except KeyError:
        raise UsageError(f"{name} is not a floating-point type of 64 bits or fewer") from None
