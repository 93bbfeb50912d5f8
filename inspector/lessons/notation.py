"""How a lesson writes a number."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nanscope.engine.tensors.kernel import kind_of
from nanscope.engine.wording import figure

from ..markup.elements import Tone
from ..markup.symbols import SYMBOLS


def number(value: Any) -> str:
    """Three significant digits, but a whole number in full; NaN and Inf with their glyphs."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if not math.isfinite(value := float(value)):
        symbol = SYMBOLS[kind_of(value)]
        return f"{symbol.glyph}\N{NO-BREAK SPACE}{symbol.label}"
    is_whole = abs(value) < 1e6 and (abs(value) >= 100 or value.is_integer())
    text = f"{value + 0.0:,.0f}" if is_whole else figure(value)
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def tone_of(value: Any) -> Tone | None:
    """The colour of NaN or Inf; None for a finite value."""
    return None if math.isfinite(value) else Tone(SYMBOLS[kind_of(float(value))].tone)
