"""The options that are real numbers: checked, and made plain floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real

from .errors import UsageError


def as_tolerance(given: object) -> float:
    return _as_float(given, "tolerance", "a finite number from 0 up", lambda x: 0 <= x < math.inf)


def as_margin(given: object) -> float:
    return _as_float(given, "margin", "a finite number from 1 up", lambda x: 1 <= x < math.inf)


def as_timeout(given: object) -> float:
    return _as_float(given, "timeout", "a positive number of seconds", lambda x: x > 0)


def _as_float(given: object, name: str, rule: str, holds: Callable[[float], bool]) -> float:
    try:
        number = float(given) if isinstance(given, Real) else math.nan
    except OverflowError:
        raise UsageError(f"the {name} must be {rule}, and this one fits no float") from None
    if not holds(number):
        raise UsageError(f"the {name} must be {rule}, not {given!r}")
    return number
