"""Operators on strings."""

from collections.abc import Callable, Sequence

import numpy as np

from .common import Array, choose, refuse

_CASE_CHANGES: dict[str, Callable[[str], str]] = {
    "LOWER": str.lower,
    "NONE": str,
    "UPPER": str.upper,
}


def string_normalizer(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Array:
    refuse(locale=not locale.startswith(("C", "en")) and locale)
    change = choose("case_change_action", case_change_action, _CASE_CHANGES)
    key = _CASE_CHANGES["NONE" if is_case_sensitive else "LOWER"]
    stops = set(map(key, stopwords))
    kept = [change(word) for word in x.ravel().tolist() if key(word) not in stops]
    return np.array(kept or [""], np.object_).reshape(*x.shape[:-1], -1)
