"""The colours of every plot. Each works on a light and a dark page, so a switch redraws nothing."""

from __future__ import annotations

from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
from bokeh.palettes import interp_palette
from bokeh.themes import Theme

from nanscope.engine.wording import printable

from ..markup.symbols import SYMBOLS

INK = "#7b8494"
ACCENT = "#6c6ff0"
WARN = "#d98a00"
BAD = SYMBOLS["nan"].colour
SERIES = (ACCENT, "#14a89a", "#e07b39", "#c65bb4", "#8a9a2b", INK)

# Nearly grey, so that any strong colour in a heatmap is a value that is not finite.
FINITE = list(interp_palette(("#1d2733", "#3f5160", "#718790", "#aabcbb", "#e6eee8"), 256))
ERROR_SCALE = list(interp_palette(("#1f1d33", "#46397a", "#8468b8", "#c0a8dd", "#f1e8f8"), 256))

_FONT = "system-ui, sans-serif"


def _text(prefix: str, size: int) -> dict[str, str]:
    style = {"color": INK, "font": _FONT, "font_size": f"{size}px", "font_style": "normal"}
    return {f"{prefix}text_{name}": value for name, value in style.items()}


# The properties of each kind of Bokeh model.
LOOK: dict[str, dict[str, Any]] = {
    "Plot": {
        "background_fill_alpha": 0,
        "border_fill_alpha": 0,
        "outline_line_alpha": 0,
    },
    "Toolbar": {"logo": None, "autohide": True},
    "Title": _text("", 13),
    "Axis": {
        **_text("axis_label_", 12),
        **_text("major_label_", 11),
        "axis_line_color": INK,
        "axis_line_alpha": 0.4,
        "major_tick_line_color": INK,
        "major_tick_line_alpha": 0.4,
        "major_tick_in": 0,
        "minor_tick_line_alpha": 0,
    },
    "Grid": {"grid_line_color": INK, "grid_line_alpha": 0.15},
    "Legend": {
        **_text("label_", 12),
        **_text("title_", 12),
        "background_fill_alpha": 0,
        "border_line_alpha": 0,
    },
    "BaseColorBar": {
        **_text("major_label_", 11),
        **_text("title_", 12),
        "background_fill_alpha": 0,
        "bar_line_alpha": 0,
        "major_tick_line_alpha": 0,
    },
}
BOKEH_THEME = Theme(json={"attrs": LOOK})

if hv.Store.current_backend not in hv.Store.renderers:
    hv.Store.set_current_backend("bokeh")

# Our plots are pooled and small, and WebGL takes seconds to start on a machine without a GPU.
RENDERER = hv.Store.renderers["bokeh"].instance(mode="default", theme=BOKEH_THEME, webgl=False)


def plain_label(name: str) -> str:
    """A name that HoloViews will not take for a format string, nor Bokeh for TeX."""
    lookalikes = str.maketrans("{}$\\", "❴❵＄∖")
    return printable(name).translate(lookalikes)
