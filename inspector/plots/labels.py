"""Short labels for the axes and cells of plots."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from nanscope.engine.wording import figure


def axis_label(axis: int | None, names: Sequence[str | None]) -> str:
    """An axis's number and name, as in 'axis 1 · sequence'."""
    if axis is None:
        return ""
    return f"axis {axis} · {names[axis]}" if names[axis] else f"axis {axis}"


def decade_ticks(low: float, high: float, most: int) -> list[tuple[int, str]]:
    """Ticks for an axis that holds log₁₀ of its values."""
    step = max(math.ceil((high - low) / most), 1)
    powers = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
    return [(power, f"{10**power:g}" if -2 <= power <= 3 else f"1e{power}") for power in powers]


def short_number(value: float) -> str:
    """A number in few characters, with at least three significant digits."""
    if 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", figure(value))
