"""A signal's size by depth, and the shape of its values layer by layer.

Each plot always has the same parts, so that a live one is updated rather than drawn anew.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import holoviews as hv
import numpy as np

from nanscope.engine.init.results import Direction, Fault, Mark, Propagation, Signal
from nanscope.engine.tensors.dtypes import Array
from nanscope.plots.theme import INK, MARKS

_MARKERS = {
    Fault.OVERFLOW: MARKS["+inf"].marker,
    Fault.UNDERFLOW: "diamond",
    Fault.VANISH: "circle",
}
GLYPHS = {Fault.OVERFLOW: MARKS["+inf"].glyph, Fault.UNDERFLOW: "◆", Fault.VANISH: "●"}

# HoloViews cannot tell from no data that a column holds colours.
_NO_POINT = (0, np.nan, INK, "circle", "")
_RIDGES = 6
_WIDEST = (1e-150, 1e150)  # Bokeh's log axis breaks down near the ends of float64


def depth_plot(
    results: Mapping[str, Propagation], direction: Direction, *, height: int = 250, text: int = 11
) -> hv.Overlay:
    """`results` maps a line's colour to its result. Theory is dashed; `text` is a size in px."""
    first = next(iter(results.values())).network
    limits = first.precision.limits
    signals = {c: [layer.signal(direction) for layer in r.layers] for c, r in results.items()}
    measured = {c: _drawable([s.rms for s in line]) for c, line in signals.items()}
    predicted = {c: _drawable([s.predicted_rms for s in line]) for c, line in signals.items()}
    marks = [(c, m) for c, r in results.items() for m in r.marks if m.direction is direction]
    points = [
        (mark.layer, _height_of(mark, results[colour]), colour, _MARKERS[mark.fault], str(mark))
        for colour, mark in marks
    ]
    heights = np.concatenate([*measured.values(), [0.5, 2], [point[1] for point in points]])
    low, high = np.clip([np.nanmin(heights), np.nanmax(heights)], *_WIDEST)
    margin = max(2, (high / low) ** 0.07)
    last = max(result.network.depth for result in results.values()) - 1
    axes = [
        hv.Dimension("layer", range=(-0.5, last + 0.5)),
        hv.Dimension("rms", label="root mean square", range=(low / margin, high * margin)),
    ]
    bounds = {"largest": limits.max, "smallest normal": limits.smallest_normal}
    in_sight = {name: y for name, y in bounds.items() if low / margin < y < high * margin}
    rules = [(-0.5, y, last + 0.5, y) for y in in_sight.values()]
    names = [(last / 2, y, f"{name} {first.dtype}") for name, y in in_sight.items()]
    parts = [
        hv.Segments(rules, [*axes, "to_layer", "to_rms"]).opts(color=INK, line_dash="dotted"),
        hv.Labels(names, axes, "text").opts(
            text_color=INK, text_font_size=f"{text}px", text_baseline="bottom"
        ),
        _lines(predicted, axes).opts(line_dash=(7, 5), line_width=text / 9),
        _lines(measured, axes).opts(line_width=text / 5),
        hv.Points(points or [_NO_POINT], axes, ["colour", "marker", "event"]).opts(
            color="colour", marker="marker", size=text + 3, hover_tooltips="@event"
        ),
    ]
    sizes = {"labels": f"{text + 1}px", "ticks": f"{text}px"}
    return _together(parts, height).opts(logy=True, show_grid=True, fontsize=sizes)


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
        hv.Rectangles(bars, [*axes, "right", "top"]).opts(color=colour, line_alpha=0, alpha=0.75),
        hv.Labels(labels, axes, "text").opts(text_color=INK, text_font_size="11px"),
    ]
    return _together(parts, height).opts(xaxis=None, yaxis=None, border=0)


def _together(parts: list[Any], height: int) -> hv.Overlay:
    return hv.Overlay([part.opts(framewise=True) for part in parts]).opts(
        height=height,
        responsive=True,
        framewise=True,
        toolbar=None,
        active_tools=[],
        show_legend=False,
    )


def _drawable(values: list[float | None]) -> Array:
    """NaN, which breaks the line, for whatever a log axis cannot show."""
    array = np.array(values, np.float64)
    return np.where((array >= _WIDEST[0]) & (array <= _WIDEST[1]), array, np.nan)


def _lines(lines: Mapping[str, Array], axes: list[hv.Dimension]) -> hv.Path:
    paths = [{"layer": np.arange(y.size), "rms": y, "colour": c} for c, y in lines.items()]
    return hv.Contours(paths, axes, "colour").opts(color="colour")


def _height_of(mark: Mark, result: Propagation) -> float:
    limits = result.network.precision.limits
    sizes = [layer.signal(mark.direction).rms for layer in result.layers]
    if mark.fault is Fault.VANISH:
        # Where the line ends: a signal may also die at once, as under zero weights.
        height = min((size for size in sizes if size > 0), default=1.0)
    else:
        height = limits.max if mark.fault is Fault.OVERFLOW else sizes[mark.layer]
    return float(np.clip(height, *_WIDEST))


def _scale_of(signal: Signal) -> str:
    if signal.counts.has_issues:
        is_positive = signal.counts.pos_inf_count
        mark = MARKS["nan" if signal.counts.nan_count else "+inf" if is_positive else "-inf"]
        return f"{mark.glyph} {mark.label}"
    return f"±{signal.histogram[1][-1]:.2g}" if signal.rms else "all 0"
