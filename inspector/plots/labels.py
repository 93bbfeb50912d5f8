"""Short labels for the axes and cells of tensor plots."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nanscope.engine.wording import figure


def axis_label(axis: int | None, names: Sequence[str | None]) -> str:
    """'axis 1 · sequence'."""
    if axis is None:
        return ""
    return f"axis {axis} · {names[axis]}" if names[axis] else f"axis {axis}"


def short_number(value: float) -> str:
    """At least three significant digits, in few characters."""
    if 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", figure(value))
