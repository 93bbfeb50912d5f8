"""Checks of what a caller passes, each with a message that names the argument."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TypeAlias, TypeVar

import numpy as np

from ..errors import UsageError

ShapeLike: TypeAlias = int | Sequence[int]
Seed: TypeAlias = int | np.random.Generator | None

Word = TypeVar("Word", bound=str)


def one_of(what: str, given: object, words: Iterable[Word]) -> Word:
    """The member of `words` (a StrEnum, or a table's keys) that equals `given`."""
    known = {str(word): word for word in words}
    if isinstance(given, str) and given in known:
        return known[given]
    hint = did_you_mean(given, known)
    raise UsageError(f"unknown {what} {given!r}: {hint}choose from {', '.join(known)}")


def did_you_mean(given: object, words: Iterable[str]) -> str:
    nearest = get_close_matches(str(given).lower(), list(words), n=1)
    return f"did you mean {nearest[0]!r}? " if nearest else ""


def finite(what: str, given: object) -> float:
    value = (
        given.item() if isinstance(given, np.generic | np.ndarray) and given.size == 1 else given
    )
    if not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
        raise UsageError(f"{what} must be a finite number, not {given!r}")
    return float(value)


def not_negative(what: str, given: object) -> float:
    if (value := finite(what, given)) < 0:
        raise UsageError(f"{what} must not be negative, but is {value:g}")
    return value


def whole(what: str, given: object, *, least: int) -> int:
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or given < least:
        raise UsageError(f"{what} must be a whole number of at least {least}, not {given!r}")
    return int(given)


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    try:
        sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
        return tuple(whole("a size", size, least=0) for size in sizes)
    except (UsageError, TypeError):
        raise UsageError(
            f"shape must be whole numbers that are not negative, such as (256, 128), not {shape!r}"
        ) from None


def generator(seed: Seed) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole("seed (unless a numpy Generator)", seed, least=0))
