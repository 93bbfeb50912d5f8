"""Histograms of a tensor's finite values, and of their magnitudes against the narrow types."""

from __future__ import annotations

from typing import Any

import holoviews as hv
import numpy as np

from nanscope.engine.tensors.dtypes import float_format
from nanscope.engine.tensors.statistics import Statistics
from nanscope.engine.wording import figure

from .labels import decade_ticks, short_number
from .theme import ACCENT, INK, SERIES

# The types that people convert to, with a short name and a colour for each.
NARROW_TYPES = {
    "float8_e4m3fn": ("float8 e4m3", SERIES[3]),
    "float8_e5m2": ("float8 e5m2", SERIES[2]),
    "float16": ("float16", SERIES[1]),
    "bfloat16": ("bfloat16", ACCENT),
}
_FRAME = {"responsive": True, "toolbar": None, "shared_axes": False}
_BAND = 0.2  # the height of a type's band, as a share of the tallest bar
_FLOOR = -0.35  # where a bar starts, so that a count of one has some height on the log scale


def value_histogram(found: Statistics, *, height: int = 220) -> Any:
    edges = found.histogram.edges
    # The browser's axes overflow on spans near float64's limit.
    unit = 1e300 if np.abs(edges).max() > 1e300 else 1
    positions = edges / unit
    if edges[0] == edges[-1]:
        positions += np.array([-1, 1]) * (abs(positions[0]) / 1e3 or 0.5)
    bars = _bars(positions, found.histogram.counts, edges, "values")
    return bars.opts(
        xlabel="value" if unit == 1 else "value ÷ 1e300", height=height, backend="bokeh", **_FRAME
    )


def magnitude_histogram(found: Statistics, *, height: int = 220) -> Any:
    """Magnitudes by octave, under a band for the range of each narrow type."""
    edges, counts = found.magnitudes.edges, found.magnitudes.counts
    decades = np.log10(edges)
    half = float_format("float16")
    left = min(decades[0], np.log10(half.smallest_subnormal)) - 1
    right = max(decades[-1], np.log10(half.max)) + 1.5
    tallest = float(np.log10(counts.max(initial=10))) - _FLOOR
    bands, names = [], []
    for place, (name, (label, colour)) in enumerate(NARROW_TYPES.items()):
        layout = float_format(name)
        low, high = np.log10([layout.smallest_subnormal, layout.max])
        y = _FLOOR + tallest * (1.1 + _BAND * place)
        bands.append((low, y, high, y, colour, 3, 1.0))
        bands += [(x, _FLOOR, x, y, colour, 1, 0.45) for x in (low, high)]
        text = f"{label}: {short_number(layout.smallest_subnormal)} to {short_number(layout.max)}"
        names.append((max(low, left) + (right - left) / 100, y, text, colour))
    layers = [
        hv.Segments(bands, vdims=["colour", "width", "alpha"]).opts(
            color="colour", line_width="width", alpha="alpha", backend="bokeh"
        ),
        hv.Labels(names, vdims=["text", "colour"]).opts(
            text_color="colour",
            text_font_size="10px",
            text_align="left",
            text_baseline="bottom",
            backend="bokeh",
        ),
    ]
    return hv.Overlay([_bars(decades, counts, edges, "magnitudes"), *layers]).opts(
        xlabel="magnitude",
        xlim=(left, right),
        ylim=(_FLOOR, _FLOOR + tallest * (1.1 + _BAND * len(NARROW_TYPES))),
        xticks=decade_ticks(left, right, 7),
        height=height,
        backend="bokeh",
        **_FRAME,
    )


def _bars(positions: Any, counts: Any, edges: Any, noun: str) -> Any:
    """Bars on a log scale, so that a lone outlier shows beside millions of ordinary values."""
    bars = [
        (
            positions[i],
            _FLOOR,
            positions[i + 1],
            np.log10(n),
            f"{figure(edges[i], 4)} to {figure(edges[i + 1], 4)}",
            n,
        )
        for i, n in enumerate(counts.tolist())
        if n
    ]
    return hv.Rectangles(bars, vdims=["span", "count"]).opts(
        backend="bokeh",
        color=INK,
        line_alpha=0,
        fill_alpha=0.75,
        ylabel="count",
        yticks=decade_ticks(0, np.log10(counts.max(initial=1)), 5),
        padding=(0.02, (0, 0.05)),
        default_tools=[],
        tools=["hover"],
        hover_tooltips=[(noun, "@span"), ("count", "@count{0,0}")],
    )
