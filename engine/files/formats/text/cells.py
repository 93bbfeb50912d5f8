"""What one cell says: a number, NaN, Inf, nothing, or a word."""

from __future__ import annotations

import math
import re
from enum import IntEnum, auto
from functools import lru_cache


class Cell(IntEnum):
    """Numbered, so that the kinds of a row's cells fit in a byte each."""

    NUMBER = auto()
    NON_FINITE = auto()  # NaN or Inf, spelled out
    MISSING = auto()  # NaN too, but a column of labels may hold these
    EMPTY = auto()
    WORD = auto()


_MISSING = re.compile(
    r"n\.?/?a\.?|<na>|#n/?a( n/a)?|#nv|null|none|nil|missing|undefined|\\n|--?|[–—.?]"
)
_NAN = re.compile(
    # C, MSVC old and new, Mathematica, then the errors of spreadsheets in any language.
    r"[-+]?([qs]?nan[qs]?f?(\(\w*\))?|1[.,]#(ind|qnan|snan|qo|io)\d*(e[-+]\d+)?)|indeterminate"
    r"|#[¡¿]?[\w/]+[!?]|#getal|#error|err:\d{3}"
)
_INF = re.compile(r"([-+]?)(inf(inity|f)?|∞|1[.,]#(inf|j)\d*(e[-+]\d+)?)")

_TO_ASCII = {ord("−"): "-"} | {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}  # full width
_SPACES = " \u00a0\u202f\u2009"
_DIGITS = {
    decimal: re.compile(
        # Thousands, also in the Indian style; then the fraction, and a C or Fortran exponent.
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<mark>[{thousands}'’{_SPACES}])"
        rf"(\d{{2,3}}(?P=mark))*\d{{3}})"
        rf"([{decimal}](?P<fraction>\d*))?([ed](?P<exponent>[-+]?\d+))?",
        re.ASCII,
    )
    for decimal, thousands in ((".", ","), (",", "."))
}
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
_PLAIN_FRACTION = re.compile(r"-?\d+\.(\d\d?|\d{4,})([eE][-+]?\d+)?", re.ASCII)  # no thousands
_CURRENCY = r"(?:[$€£¥₹]|r\$|us\$|usd|eur|gbp|chf)"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?\s*{_CURRENCY}?\s*(?P<inner_sign>[-+])?"
    rf"(?P<digits>[.,]?\d(?:.*[\d.,])?)"
    rf"(?P<late_sign>-)?\s*(?:(?P<percent>%)|{_CURRENCY})?(?(open)\))"
)
_REAL = r"(\d++(\.\d*+)?(e[-+]?\d+)?|nan|inf)"
_PRINTED = re.compile(
    # A complex number; a value as torch or numpy prints it; a list, but not an interval.
    rf"(?<![\w.])({_REAL} ?[-+]{{1,2}} ?{_REAL}(?-i:j|i|im)|(nan|inf)j)(?!\w)"
    rf"|\b(tensor|array|(np|numpy)\.\w+)\([\[\s]*[-+]?{_REAL}"
    r"|^\s*\[(?!.*\))[-+\d\s,\[]*(\d\.\d*(e[-+]?\d+)?|nan|inf)\s*([,\]]|\s[-+\dni]|$)",
    re.IGNORECASE,
)
_NON_FINITE_WORD = re.compile(r"(?<!\w)(nan|inf|infinity)(?!\w)", re.IGNORECASE)


@lru_cache(maxsize=4096)  # each guess at the dialect and layout asks about the same cells
def read_cell(text: str, decimal: str = ".") -> tuple[Cell, float]:
    """A number that only the other decimal mark explains is read with that mark."""
    text = _plain(text)
    if not text:
        return Cell.EMPTY, math.nan
    for mark in (decimal, "," if decimal == "." else "."):
        if (value := _number(text, mark)) is not None:
            return Cell.NUMBER, value
    if found := _INF.fullmatch(text):
        return Cell.NON_FINITE, float(f"{found[1]}inf")
    if _NAN.fullmatch(text):
        return Cell.NON_FINITE, math.nan
    return Cell.MISSING if _MISSING.fullmatch(text) else Cell.WORD, math.nan


def kind_of(text: str) -> Cell:
    return Cell.NUMBER if _PLAIN_NUMBER.fullmatch(text) else read_cell(text)[0]


def is_value(text: str) -> bool:
    """A number, or a spelling of NaN or Inf that is more than a punctuation mark."""
    kind = kind_of(text)
    return kind in (Cell.NUMBER, Cell.NON_FINITE) or (
        kind is Cell.MISSING and len(text.strip()) > 1
    )


def is_printed_value(text: str) -> bool:
    """Numbers in a form that is not read, yet is no label: (1+2j), tensor(0.5), [0.1, nan]."""
    return bool(_PRINTED.search(text))


def mentions_non_finite(text: str) -> bool:
    return bool(_NON_FINITE_WORD.search(text))


def decimal_marks(text: str) -> str:
    """The decimal marks with which `text` is a number: ".," for both."""
    if _PLAIN_FRACTION.fullmatch(text):
        return "."
    return "".join(mark for mark in ".," if _number(_plain(text), mark) is not None)


def _plain(text: str) -> str:
    """Without padding, a typographic minus, or what keeps a spreadsheet from reformatting it."""
    text = text.strip().strip("\ufeff\u200b").translate(_TO_ASCII).lower()
    text = text[2:-1] if text.startswith('="') and text.endswith('"') else text.strip("'")
    return "-" + text[1:] if text.startswith("–") else text


def _number(text: str, decimal: str) -> float | None:
    dressed = _DRESSED.fullmatch(text)
    digits = dressed and _DIGITS[decimal].fullmatch(dressed["digits"])
    if not dressed or not digits:
        return None
    signs = [dressed[part] for part in ("open", "sign", "inner_sign", "late_sign") if dressed[part]]
    if len(signs) > 1:
        return None
    whole = digits["whole"].replace(digits["mark"], "") if digits["mark"] else digits["whole"]
    value = float(f"{whole}.{digits['fraction'] or 0}e{digits['exponent'] or 0}")
    return (-value if signs and signs != ["+"] else value) / (100 if dressed["percent"] else 1)
