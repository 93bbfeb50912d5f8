"""What is drawn over and round a heatmap's image, in screen units that HoloViews does not offer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from bokeh.models import (
    AdaptiveTicker,
    CDSView,
    ColumnDataSource,
    CustomJS,
    CustomJSFilter,
    CustomJSHover,
    FixedTicker,
    HoverTool,
    NumeralTickFormatter,
    Range1d,
    WheelZoomTool,
)

from nanscope.engine.tensors.picture import Picture

from ..compat.bokehjs import renew_hover
from ..markup.resources import asset
from ..markup.symbols import SYMBOLS
from .heatmap_scene import BAR_PIXELS, RING_PIXELS, Scene, geometry
from .labels import axis_label, short_number
from .theme import ACCENT, INK, plain_label

_TOOLTIP = """
<div style="font: 12px/1.5 system-ui, sans-serif" class="ns-hover">
  <div style="font: 600 12px ui-monospace, monospace">$x{place}</div>
  <div style="font-weight: 600">$x{content}</div>
  <div style="opacity: 0.7">$x{extreme}</div>
  <div style="opacity: 0.7">$x{edges}</div>
</div>"""
_TEXT = {"text_font": {"value": "system-ui, sans-serif"}, "text_align": "center"}
_IN_SIGHT = "return [...source.data.at].map((at) => range.min <= at && at <= range.max)"
_AT_LEAST_ONE = """
const { start, end, bounds: [low, high] } = cb_obj;
if (Math.abs(end - start) < 0.999) {
  const middle = Math.max(low + 0.5, Math.min(high - 0.5, (start + end) / 2));
  const half = end > start ? 0.5 : -0.5;
  cb_obj.setv({ start: middle - half, end: middle + half });
}"""
_INKS = {"dark": "#10151c", "light": "#f2f5f7"}


def decorate(plot: Any, scene: Scene) -> None:
    """Draw `scene` on the HoloViews plot of a heatmap, first adding the layers if it has none."""
    if "layers" not in plot.handles:
        plot.handles["layers"] = _HeatmapLayers(plot.state, plot.handles, scene)
    plot.handles["layers"].draw(scene)


class _HeatmapLayers:
    """The Bokeh glyphs and tools on one heatmap, which each scene fills with its data."""

    def __init__(self, figure: Any, handles: dict[str, Any], scene: Scene) -> None:
        self._figure, self._colorbar = figure, handles["colorbar"]
        self._moves: int | None = None
        self._sources = {"image": handles["source"]} | {
            name: ColumnDataSource(data=columns, name=name)
            for name, columns in scene.layers.items()
            if name != "image"
        }
        self._colorbar.update(ticker=FixedTicker(ticks=[]), title=None)
        for axis in (figure.xaxis, figure.yaxis):
            axis.ticker = AdaptiveTicker(min_interval=1, num_minor_ticks=0)
            axis.formatter = NumeralTickFormatter(format="0")
        self._add_hover(handles["glyph_renderer"])
        self._add_edges()
        self._add_marks()
        self._limit_zoom()

    def draw(self, scene: Scene) -> None:
        picture, figure = scene.picture, self._figure
        for name, columns in scene.layers.items():
            self._sources[name].data = columns
        self._sources["cells"].tags = [geometry(picture)]
        if scene.moves != self._moves:
            self._moves = scene.moves
            self._move(picture)
        view, scale = picture.view, scene.shades.scale
        for axis, shown in ((figure.yaxis, view.row_axis), (figure.xaxis, view.column_axis)):
            axis.axis_label = plain_label(axis_label(shown, picture.axis_names))
            axis.major_label_text_alpha = int(shown is not None)
        ticks = np.linspace(0, 1, len(scale)).tolist() if len(scale) != 1 else [0.5]
        self._colorbar.ticker.ticks = ticks
        self._colorbar.major_label_overrides = {
            int(tick) if tick.is_integer() else tick: short_number(value)
            for tick, value in zip(ticks, scale, strict=True)
        }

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
        figure.select(WheelZoomTool).update(maintain_focus=False)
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

    def _add_edges(self) -> None:
        """Add the bars of counts. They stand outside the frame, where only annotations may draw."""
        figure = self._figure
        figure.extra_x_ranges = {"edge": Range1d(start=0, end=1, bounds=(0, 1))}
        figure.extra_y_ranges = {"edge": Range1d(start=0, end=1, bounds=(0, 1))}
        top = {"source": self._sources["columns"], "x": "at", "y": 1, "y_range_name": "edge"}
        right = {"source": self._sources["rows"], "x": 1, "y": "at", "x_range_name": "edge"}
        for side, along, angle, label in (
            (top, figure.x_range, math.pi / 2, {"y_offset": -BAR_PIXELS - 2}),
            (right, figure.y_range, 0, {"x_offset": BAR_PIXELS + 1, "angle": -math.pi / 2}),
        ):
            in_sight = CustomJSFilter(args={"range": along}, code=_IN_SIGHT)
            refresh = CustomJS(args={"filter": in_sight}, code="filter.change.emit()")
            along.js_on_change("start", refresh)
            along.js_on_change("end", refresh)
            side["level"] = "annotation"
            for kind in reversed(list(SYMBOLS)):  # the longest first, under the others
                figure.ray(
                    length=kind,
                    length_units="screen",
                    angle=angle,
                    color=SYMBOLS[kind].colour,
                    line_width="width",
                    view=CDSView(filter=in_sight),
                    **side,
                )
            count = {"text": "count", "color": INK, "text_font_size": "10px", **label, **_TEXT}
            figure.text(view=CDSView(filter=in_sight), **side, **count)

    def _add_marks(self) -> None:
        figure, sources = self._figure, self._sources
        ring = {"source": sources["rings"], "fill_alpha": 0}
        figure.scatter(size=RING_PIXELS, line_color="white", line_width=5, **ring)
        for kind in reversed(list(SYMBOLS)):
            figure.scatter(size=kind, line_color=SYMBOLS[kind].colour, line_width=2.5, **ring)
        label = {"source": sources["values"], "text_font_size": "11px", "text_baseline": "middle"}
        for column, colour in _INKS.items():
            figure.text(text=column, color=colour, **label, **_TEXT)
        cell = {"source": sources["focus"], "width": 1, "height": 1, "fill_alpha": 0}
        for colour, width in (("white", 5), (ACCENT, 2.5)):
            figure.rect(line_color=colour, line_width=width, **cell)
