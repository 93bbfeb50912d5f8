"""Operators on strings."""

import re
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


def tokenizer(
    x: Array,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Array:
    # RE2 takes the longest alternative and Python the first, and only RE2 has named classes.
    patterns = " ".join([tokenexp, *separators])
    refuse(this_regular_expression=bool(re.search(r"\||\[:|\\[pPQC]|[*+?}]\?", patterns)))
    if not x.size:
        return x

    def tokens(text: str) -> list[str]:
        found = [text]
        if tokenexp:
            found = [match[0] for match in re.finditer(tokenexp, text, re.ASCII)]
        for separator in separators:
            pattern = re.compile(separator, re.ASCII)
            found = [
                piece for part in found for piece in pattern.split(part)[:: pattern.groups + 1]
            ]
        kept = [token for token in found if len(token) >= max(mincharnum, 1)]
        return ["\x02", *kept, "\x03"] if mark else kept

    rows = [tokens(text) for text in x.ravel().tolist()]
    width = max(map(len, rows))
    padded = [row + [pad_value] * (width - len(row)) for row in rows]
    return np.array(padded, np.object_).reshape(*x.shape, width)
