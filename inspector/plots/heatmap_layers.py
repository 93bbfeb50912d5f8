"""What is drawn over and round a heatmap's image, in screen units that HoloViews does not offer."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from bokeh.models import (
    AdaptiveTicker,
    CDSView,
    ColumnDataSource,
    CustomJS,
    CustomJSFilter,
    CustomJSHover,
    CustomJSTickFormatter,
    FixedTicker,
    HoverTool,
    Range1d,
    Ray,
    Rect,
    Scatter,
    Text,
    WheelZoomTool,
)
from bokeh.models.renderers.glyph_renderer import GlyphRenderer

from nanscope.engine.tensors.axes import labels_of
from nanscope.engine.tensors.picture import Picture

from ..compat.bokehjs import renew_hover
from ..markup.resources import asset
from ..markup.symbols import SYMBOLS
from .heatmap_scene import BAR_PIXELS, MARGIN_PIXELS, RING_PIXELS, Scene, geometry
from .labels import axis_label, short_number
from .theme import ACCENT, INK, plain_label

_TOOLTIP = """
<div style="font: 12px/1.5 system-ui, sans-serif" class="ns-hover">
  <div style="font-weight: 600">$x{names}</div>
  <div style="font: 600 12px ui-monospace, monospace">$x{place}</div>
  <div style="font-weight: 600">$x{content}</div>
  <div style="opacity: 0.7">$x{extreme}</div>
  <div style="opacity: 0.7">$x{edges}</div>
</div>"""
_TEXT: dict[str, Any] = {"text_font": {"value": "system-ui, sans-serif"}, "text_align": "center"}
_IN_SIGHT = "return [...source.data.at].map((at) => range.min <= at && at <= range.max)"
_AT_LEAST_ONE = """
const { start, end, bounds: [low, high] } = cb_obj;
if (Math.abs(end - start) < 0.999) {
  const middle = Math.max(low + 0.5, Math.min(high - 0.5, (start + end) / 2));
  const half = end > start ? 0.5 : -0.5;
  cb_obj.setv({ start: middle - half, end: middle + half });
}"""
# Tick labels are data. BokehJS never forgets an axis's `major_label_overrides`, and it throws if a
# colour bar changes before its first layout.
_TICK_LABEL = """
const at = [...labels.data.at].indexOf(tick);
return at < 0 ? (numbered ? tick.toFixed(0) : "\\u2007".repeat(8)) : labels.data.text[at];"""
# The last is always blank, and eight digits wide, so that a new scale does not move the picture.
_SCALE_TICKS = [0, 0.25, 0.5, 0.75, 1, 0.1]
_SOURCES = ("rings", "rows", "columns", "values", "focus", "cells")
_LAST_FIRST = list(reversed(list(SYMBOLS)))
_NAME_LETTERS = 15
_NAME_PIXELS = (15, 100)  # the height and width of a row's or a column's name
_INKS = {"dark": "#10151c", "light": "#f2f5f7"}


class HeatmapLayers:
    """The Bokeh glyphs and tools on one heatmap, which each scene fills with its data."""

    def __init__(self, figure: Any, image: Any, colorbar: Any) -> None:
        self._figure, self._colorbar = figure, colorbar
        self._axes = (figure.left[0], figure.below[0])
        self._moves: int | None = None
        self._sources = {"image": image.data_source} | {
            name: ColumnDataSource(name=name) for name in _SOURCES
        }
        ticker, formatter = FixedTicker(ticks=_SCALE_TICKS), _tick_labels(numbered=False)
        self._colorbar.update(ticker=ticker, formatter=formatter, title=None)
        for axis in self._axes:
            axis.update(ticker=_whole_numbers(), formatter=_tick_labels(numbered=True))
        self._add_hover(image)
        figure.renderers = [*figure.renderers, *self._edges(), *self._marks()]
        self._limit_zoom()

    def draw(self, scene: Scene) -> None:
        picture = scene.picture
        for name, columns in scene.layers.items():
            self._sources[name].data = columns
        self._sources["cells"].tags = [geometry(picture)]
        if scene.moves != self._moves:
            self._moves = scene.moves
            self._move(picture)
        view, window, scale = picture.view, picture.window, scene.shades.scale
        rows, columns = self._axes
        for axis, shown, span, room in (
            (rows, view.row_axis, window.rows, (scene.height - MARGIN_PIXELS) // _NAME_PIXELS[0]),
            (columns, view.column_axis, window.columns, scene.width // _NAME_PIXELS[1]),
        ):
            axis.axis_label = plain_label(axis_label(shown, picture.axis_names))
            axis.major_label_text_alpha = int(shown is not None)
            _name_ticks(axis, labels_of(shown, picture.axis_names), span, max(room, 1))
        ticks = np.linspace(0, 1, len(scale)).tolist() if len(scale) != 1 else [0.5]
        _label_ticks(self._colorbar, ticks, [short_number(value) for value in scale])

    def _move(self, picture: Picture) -> None:
        window, whole = picture.window, picture.view.whole(picture.shape)
        for axis_range, span, extent, step in (
            (self._figure.x_range, window.columns, whole.columns, 1),
            (self._figure.y_range, window.rows, whole.rows, -1),
        ):
            limits = (-0.5, max(len(extent), 1) - 0.5)
            start, end = (span.start - 0.5, max(span.stop, 1) - 0.5)[::step]
            reset_start, reset_end = limits[::step]
            axis_range.update(bounds=limits, start=start, end=end)
            axis_range.update(reset_start=reset_start, reset_end=reset_end)

    def _limit_zoom(self) -> None:
        """Let one axis zoom on when the other is down to one cell, which `min_interval` cannot."""
        figure = self._figure
        for tool in figure.tools:
            if isinstance(tool, WheelZoomTool):
                tool.maintain_focus = False
        edges = (*figure.extra_x_ranges.values(), *figure.extra_y_ranges.values())
        widen = CustomJS(code=_AT_LEAST_ONE)
        for axis_range in (figure.x_range, figure.y_range, *edges):
            axis_range.js_on_change("start", widen)
            axis_range.js_on_change("end", widen)

    def _add_hover(self, image: Any) -> None:
        formatter = CustomJSHover(
            args={"cells": self._sources["cells"]}, code=asset("scripts/heatmap_hover.js")
        )
        hover = HoverTool(
            renderers=[image],
            tooltips=_TOOLTIP,
            formatters={"$x": formatter},
            point_policy="follow_mouse",
            visible=False,
        )
        self._figure.add_tools(hover)
        renew_hover(self._figure, hover)

    def _edges(self) -> Iterator[Any]:
        """The bars of counts. They stand outside the frame, where only annotations may draw."""
        figure = self._figure
        figure.extra_x_ranges = {"edge": Range1d(start=0, end=1, bounds=(0, 1))}
        figure.extra_y_ranges = {"edge": Range1d(start=0, end=1, bounds=(0, 1))}
        top = {"x": "at", "y": 1}, {"y_offset": -BAR_PIXELS - 2}, math.pi / 2
        right = {"x": 1, "y": "at"}, {"x_offset": BAR_PIXELS + 1, "angle": -math.pi / 2}, 0
        for name, along, across, (place, label, angle) in (
            ("columns", figure.x_range, "y_range_name", top),
            ("rows", figure.y_range, "x_range_name", right),
        ):
            in_sight = CustomJSFilter(args={"range": along}, code=_IN_SIGHT)
            refresh = CustomJS(args={"filter": in_sight}, code="filter.change.emit()")
            along.js_on_change("start", refresh)
            along.js_on_change("end", refresh)
            ray: dict[str, Any] = {"length_units": "screen", "angle": angle, **place}
            # The longest first, under the others.
            bars = [
                Ray(length=k, line_color=SYMBOLS[k].colour, line_width="width", **ray)
                for k in _LAST_FIRST
            ]
            count = _text("count", INK, 10, **place, **label)
            options = {"view": CDSView(filter=in_sight), "level": "annotation", across: "edge"}
            yield from self._renderers(name, [*bars, count], **options)

    def _marks(self) -> Iterator[Any]:
        hollow: dict[str, Any] = {"x": "x", "y": "y", "fill_alpha": 0}
        rings = [Scatter(size=RING_PIXELS, line_color="white", line_width=5, **hollow)] + [
            Scatter(size=kind, line_color=SYMBOLS[kind].colour, line_width=2.5, **hollow)
            for kind in _LAST_FIRST
        ]
        values = [
            _text(column, colour, 11, x="x", y="y", text_baseline="middle")
            for column, colour in _INKS.items()
        ]
        outlines = [
            Rect(width=1, height=1, line_color=colour, line_width=width, **hollow)
            for colour, width in (("white", 5), (ACCENT, 2.5))
        ]
        for name, glyphs in (("rings", rings), ("values", values), ("focus", outlines)):
            yield from self._renderers(name, glyphs, view=CDSView())

    def _renderers(self, source: str, glyphs: Sequence[Any], **options: Any) -> list[Any]:
        # The figure's own methods would add two more glyphs and a view to each.
        return [
            GlyphRenderer(data_source=self._sources[source], glyph=g, **options) for g in glyphs
        ]


def _text(column: str, colour: str, size: int, **options: Any) -> Text:
    return Text(text=column, text_color=colour, text_font_size=f"{size}px", **_TEXT | options)


def _whole_numbers() -> AdaptiveTicker:
    return AdaptiveTicker(min_interval=1, num_minor_ticks=0)


def _tick_labels(*, numbered: bool) -> CustomJSTickFormatter:
    """Ticks without a label show their number if `numbered`, and otherwise blanks."""
    labels = ColumnDataSource({"at": [], "text": []})
    return CustomJSTickFormatter(args={"labels": labels, "numbered": numbered}, code=_TICK_LABEL)


def _label_ticks(owner: Any, ticks: Sequence[float], texts: Sequence[str]) -> None:
    source, data = owner.formatter.args["labels"], {"at": list(ticks), "text": list(texts)}
    if source.data != data:
        source.data = data


def _name_ticks(axis: Any, labels: Sequence[str], span: range, room: int) -> None:
    """Put as many of an axis's own labels on it as there is room for, or else numbers."""
    if bool(labels) != isinstance(axis.ticker, FixedTicker):
        axis.ticker = FixedTicker(ticks=[]) if labels else _whole_numbers()
    named = span[:: math.ceil(len(span) / room)] if labels else ()
    _label_ticks(axis, named, [_shortened(labels[at] or str(at)) for at in named])
    if labels:
        axis.ticker.ticks = list(named)


def _shortened(label: str) -> str:
    """Without its middle, since names mostly differ at one end."""
    half = _NAME_LETTERS // 2
    return label if len(label) <= _NAME_LETTERS else f"{label[:half]}…{label[-half:]}"
