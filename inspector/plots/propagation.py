"""A signal's size by depth, and the shape of its values layer by layer.

Each plot always has the same parts, so that a live one is updated rather than drawn anew.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import holoviews as hv
import numpy as np

from nanscope.engine.init.results import Direction, Fault, Mark, Propagation, Signal
from nanscope.engine.tensors.dtypes import Array
from nanscope.engine.wording import figure

from ..markup.symbols import SYMBOLS, symbols_of
from .charts import live_overlay
from .theme import INK

_MARKERS = {
    Fault.OVERFLOW: SYMBOLS["+inf"].marker,
    Fault.UNDERFLOW: "diamond",
    Fault.VANISH: "circle",
}
GLYPHS = {Fault.OVERFLOW: SYMBOLS["+inf"].glyph, Fault.UNDERFLOW: "◆", Fault.VANISH: "●"}

# HoloViews cannot tell from no data that a column holds colours.
_NO_POINT = (0, np.nan, INK, "circle", "", 0)
_RIDGES = 6
_MOST_TICKS = 7
_ALWAYS_SHOWN = (0.19, 5.1)  # with the least margin, the ticks on both sides of 1
_WIDEST = (1e-150, 1e150)  # Bokeh's log axis breaks down near the ends of float64


def depth_plot(
    results: Mapping[str, Propagation],
    direction: Direction,
    *,
    height: int = 250,
    text: int = 11,
) -> hv.Overlay:
    """The signal's root mean square at each layer, with the theory dashed.

    `results` maps a line's colour to its result. `text` is a size in px.
    """
    first = next(iter(results.values())).network
    limits = first.precision.limits
    signals = {c: [layer.signal(direction) for layer in r.layers] for c, r in results.items()}
    measured = {c: _drawable([s.rms for s in line]) for c, line in signals.items()}
    predicted = {c: _drawable([s.predicted_rms for s in line]) for c, line in signals.items()}
    marks = [(c, m) for c, r in results.items() for m in r.marks if m.direction is direction]
    levels = [_height_of(mark, results[colour]) for colour, mark in marks]
    heights = np.concatenate([*measured.values(), _ALWAYS_SHOWN, levels])
    low, high = np.nanmin(heights), np.nanmax(heights)
    margin = max(2, (high / low) ** 0.07)
    ticks = _ticks(low / margin, high * margin)
    bounds = {"largest": limits.max, "smallest normal": limits.smallest_normal}
    in_sight = {
        f"{name} {first.dtype}": y for name, y in bounds.items() if low / margin < y < high * margin
    }
    if vanished := [(c, mark.layer) for c, mark in marks if mark.fault is Fault.VANISH]:
        # A log axis has no 0, so it gets a floor of its own, below every tick.
        in_sight["all 0"] = low = low / margin**2.5
        predicted = {c: np.where(y > low, y, np.nan) for c, y in predicted.items()}
        for colour, layer in vanished:
            measured[colour][layer] = low
    places = [
        (m.layer, low if math.isnan(y) else y) for (_, m), y in zip(marks, levels, strict=True)
    ]
    # Where marks coincide, the earlier is larger, and shows as a rim.
    points = [
        (*place, c, _MARKERS[m.fault], str(m), text + 3 + 6 * places[i + 1 :].count(place))
        for i, (place, (c, m)) in enumerate(zip(places, marks, strict=True))
    ]
    last = max(result.network.depth for result in results.values()) - 1
    axes = [
        hv.Dimension("layer", range=(-0.5, last + 0.5)),
        hv.Dimension("rms", label="root mean square", range=(low / margin, high * margin)),
    ]
    rules = [(-0.5, y, last + 0.5, y) for y in in_sight.values()]
    names = [(last / 2, y, name) for name, y in in_sight.items()]
    parts = [
        hv.Segments(rules, [*axes, "to_layer", "to_rms"]).opts(
            backend="bokeh", color=INK, line_dash="dotted"
        ),
        hv.Labels(names, axes, "text").opts(
            backend="bokeh", text_color=INK, text_font_size=f"{text}px", text_baseline="bottom"
        ),
        _lines(predicted, axes).opts(backend="bokeh", line_dash=(7, 5), line_width=text / 9),
        _lines(measured, axes).opts(backend="bokeh", line_width=text / 5),
        hv.Points(points or [_NO_POINT], axes, ["colour", "marker", "event", "size"]).opts(
            backend="bokeh", color="colour", marker="marker", size="size", hover_tooltips="@event"
        ),
    ]
    sizes = {"labels": f"{text + 1}px", "ticks": f"{text}px"}
    return live_overlay(parts, height).opts(
        backend="bokeh", logy=True, show_grid=True, fontsize=sizes, yticks=ticks
    )


def ridge_plot(result: Propagation, colour: str, *, height: int = 190) -> hv.Overlay:
    """The histograms of evenly spaced layers, first on top, each on its own scale."""
    depth = len(result.layers)
    chosen = np.unique(np.linspace(0, depth - 1, _RIDGES).round().astype(int))
    bars, labels = [], []
    for row, index in enumerate(chosen):
        signal = result.layers[index].forward
        counts, _ = signal.histogram
        edges = np.linspace(-1, 1, counts.size + 1)
        # ReLU's zeros would flatten every other bar, so the tallest is cut to the next one's size.
        cap = np.sort(counts)[-2] * 1.3 or counts.max() or 1
        tops = 0.85 * np.sqrt(np.clip(counts / cap, 1e-3, 1)) - row  # 0 leaves a baseline
        bars += [(a, -row, b, top) for a, b, top in zip(edges[:-1], edges[1:], tops, strict=True)]
        labels += [(-1.4, 0.3 - row, f"layer {index}"), (1.42, 0.3 - row, _scale_of(signal))]
    axes = [hv.Dimension("x", range=(-1.75, 1.85)), hv.Dimension("y", range=(0.9 - _RIDGES, 1))]
    parts = [
        hv.Rectangles(bars, [*axes, "right", "top"]).opts(
            backend="bokeh", color=colour, line_alpha=0, alpha=0.75
        ),
        hv.Labels(labels, axes, "text").opts(
            backend="bokeh", text_color=INK, text_font_size="11px"
        ),
    ]
    return live_overlay(parts, height).opts(backend="bokeh", xaxis=None, yaxis=None, border=0)


def _drawable(values: list[float | None]) -> Array:
    """The values, with NaN, which breaks the line, for whatever a log axis cannot show."""
    array = np.array(values, np.float64)
    return np.where((array >= _WIDEST[0]) & (array <= _WIDEST[1]), array, np.nan)


def _lines(lines: Mapping[str, Array], axes: list[hv.Dimension]) -> hv.Path:
    paths = [{"layer": np.arange(y.size), "rms": y, "colour": c} for c, y in lines.items()]
    return hv.Contours(paths, axes, "colour").opts(backend="bokeh", color="colour")


def _ticks(low: float, high: float) -> list[float]:
    """Evenly spaced powers of ten, with 1 among them. Bokeh's own often leave it out."""
    first, last = math.ceil(math.log10(low)), math.floor(math.log10(high))
    step = math.ceil((last - first + 1) / _MOST_TICKS)
    return [10.0**power for power in range(first, last + 1) if power % step == 0]


def _height_of(mark: Mark, result: Propagation) -> float:
    """Where a mark stands on the y axis; NaN for a signal that is all 0."""
    if mark.fault is Fault.OVERFLOW:
        return min(result.network.precision.limits.max, _WIDEST[1])
    rms = result.layers[mark.layer].signal(mark.direction).rms
    return max(rms, _WIDEST[0]) if rms else math.nan


def _scale_of(signal: Signal) -> str:
    if signal.counts.has_issues:
        symbol = symbols_of(signal.counts)[0]
        return f"{symbol.glyph} {symbol.label}"
    return f"±{figure(signal.histogram[1][-1], 2)}" if signal.rms else "all 0"
