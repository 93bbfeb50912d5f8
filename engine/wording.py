"""How every message spells a number, a count, a list and a name from a file."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)


def printable(text: str) -> str:
    """Spell out the characters with which a name from a file could steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def counted(count: int, noun: str) -> str:
    """'1 value', '1,200 values'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float, digits: int = 3) -> str:
    """A number to so many significant digits: '0.0123', '1.2e-07', 'NaN', '+Inf'."""
    if math.isfinite(value):
        return f"{value + 0.0:.{digits}g}"
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"


def number(value: float, digits: int = 4, *, whole_below: float = 1e6) -> str:
    """A tensor's value in a sentence: a `figure`, but '65,504' for one of middling size."""
    if 100 <= abs(value) < whole_below:
        return f"{value:,.0f}"
    short = figure(value, digits)
    # Being just past 1 is the whole fault of many an Acos.
    return figure(value, 8) if short in ("1", "-1") else short


def spell_size(size: int) -> str:
    """A number of bytes: '1.2 MB'."""
    power = min(int(math.log10(max(size, 1))) // 3, 3)
    return f"{size / 1000**power:.1f} {' kMG'[power]}B" if power else f"{size} bytes"


def some(names: Sequence[str], limit: int = 5, *, total: int | None = None) -> str:
    """'a, b and 3 more'. `total` is for a list of which `names` is only the start."""
    shown = names[:limit]
    return ", ".join(shown) + and_more((len(names) if total is None else total) - len(shown))


def and_more(count: int) -> str:
    """' and 3 more', or nothing."""
    return f" and {count:,} more" if count > 0 else ""


def first_lines(lines: Sequence[str], limit: int, noun: str = "") -> list[str]:
    """The start of a list in a text report, and a line on how many of `noun` are left out."""
    rest = f"{and_more(len(lines) - limit)} {noun}".strip()
    return [*lines[:limit], f"{rest} (--json lists them)"] if lines[limit:] else [*lines]


def without_repeats(lines: Sequence[str], limit: int = 3) -> list[str]:
    """Each line once. Of many that differ only in names and figures, the first stands for all."""
    kinds: dict[str, list[str]] = {}
    for line in dict.fromkeys(lines):
        kinds.setdefault(re.sub(r"'[^' ]*'|\d+", "", line), []).append(line)
    return [
        line
        for alike in kinds.values()
        for line in (
            [f"{alike[0]} (and {len(alike) - 1:,} more like it)"] if alike[limit:] else alike
        )
    ]


def first_line(error: BaseException) -> str:
    """A library's exception as a reason short enough to list."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
