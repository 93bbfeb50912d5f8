"""What is drawn over and round a heatmap's image, in screen units that HoloViews does not offer."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from bokeh.models import (
    AdaptiveTicker,
    ColumnDataSource,
    CustomJSHover,
    FixedTicker,
    HoverTool,
    NumeralTickFormatter,
    Range1d,
    WheelZoomTool,
)

from nanscope.engine.tensors.dtypes import is_integer
from nanscope.engine.tensors.picture import Background, Picture, Shades
from nanscope.plots.theme import ACCENT, INK, MARKS, plain_label
from nanscope.resources import asset

_BAR_PIXELS = 18
EDGE_PIXELS = _BAR_PIXELS + 12  # a bar and its count
RING_PIXELS = 16
_AXIS_PIXELS = 50
_LABEL_PIXELS = (46, 13)  # the room that a cell needs for its value
_TOOLTIP = """
<div style="font: 12px/1.5 system-ui, sans-serif; color: #1b212c" class="ns-hover">
  <div style="font: 600 12px ui-monospace, monospace">$x{place}</div>
  <div style="font-weight: 600">$x{content}</div>
  <div style="color: #5f6979">$x{extreme}</div>
  <div style="color: #5f6979">$x{edges}</div>
</div>"""

Columns = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """A picture, and how to show it."""

    picture: Picture
    background: Background
    palette: Sequence[str]
    height: int
    width: int = 760  # of the frame, as far as we know
    focus: tuple[int, int] | None = None  # the row and column to outline
    wheel: bool = False  # zoom with the wheel, which then no longer scrolls the page
    visit: int = 0  # the axes move to the picture's window whenever this changes

    @cached_property
    def shades(self) -> Shades:
        return self.picture.shades(self.background)

    @property
    def cell_pixels(self) -> tuple[float, float]:
        rows, columns = self.picture.nan.shape
        return self.width / columns, (self.height - EDGE_PIXELS - _AXIS_PIXELS) / rows


def axis_label(axis: int | None, names: Sequence[str | None]) -> str:
    """'axis 1 · sequence'."""
    if axis is None:
        return ""
    return f"axis {axis} · {names[axis]}" if names[axis] else f"axis {axis}"


def short_number(value: float) -> str:
    """Three significant digits, as few characters as may be."""
    if value == round(value) and abs(value) < 1e6:
        return f"{value:.0f}"
    if 1000 <= abs(value) < 1e5:
        return f"{value:.0f}"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def decorate(scene: Scene, plot: Any, _element: object) -> None:
    """A HoloViews hook: add the layers on the first frame, and fill them on each."""
    if "layers" not in plot.handles:
        plot.handles["layers"] = _Layers(plot.state, plot.handles)
    plot.handles["layers"].draw(scene)


class _Layers:
    def __init__(self, figure: Any, handles: dict[str, Any]) -> None:
        self._figure, self._colorbar = figure, handles["colorbar"]
        self._visit: int | None = None
        self._sources = {name: ColumnDataSource() for name in ("cells", *_FILLERS)}
        self._colorbar.update(ticker=FixedTicker(ticks=[]), title=None)
        figure.min_border_top = EDGE_PIXELS + 6
        for axis in (figure.xaxis, figure.yaxis):
            axis.ticker = AdaptiveTicker(min_interval=1, num_minor_ticks=0)
            axis.formatter = NumeralTickFormatter(format="0")
        figure.select(WheelZoomTool).update(maintain_focus=False, zoom_on_axis=True)
        formatter = CustomJSHover(
            args={"cells": self._sources["cells"]}, code=asset("scripts/heatmap_hover.js")
        )
        figure.add_tools(
            HoverTool(
                renderers=[handles["glyph_renderer"]],
                tooltips=_TOOLTIP,
                formatters={"$x": formatter},
                point_policy="follow_mouse",
                visible=False,
            )
        )

    def draw(self, scene: Scene) -> None:
        picture = scene.picture
        for name, fill in _FILLERS.items():
            self._sources[name].data = fill(scene)
        self._sources["cells"].update(data=_cells(picture), tags=[_geometry(picture)])
        if self._visit is None:
            self._add_glyphs()
        if scene.visit != self._visit:
            self._visit = scene.visit
            self._move(picture)
        view, scale = picture.view, scene.shades.scale
        for axis, shown in (
            (self._figure.yaxis, view.row_axis),
            (self._figure.xaxis, view.column_axis),
        ):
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
            axis_range.update(bounds=limits, min_interval=1, start=start, end=end)
            axis_range.update(reset_start=reset_start, reset_end=reset_end)

    def _add_glyphs(self) -> None:
        figure, sources = self._figure, self._sources
        # The bars stand on the frame's edge. Only the annotation level may draw outside it.
        figure.extra_x_ranges = {"edge": Range1d(start=0, end=1, bounds=(0, 1), min_interval=1)}
        figure.extra_y_ranges = {"edge": Range1d(start=0, end=1, bounds=(0, 1), min_interval=1)}
        top = {"x": "at", "y": 1, "y_range_name": "edge", "level": "annotation"}
        right = {"x": 1, "y": "at", "x_range_name": "edge", "level": "annotation"}
        bar = {
            "length": "length",
            "length_units": "screen",
            "color": "colour",
            "line_width": "width",
        }
        figure.ray(source=sources["columns"], angle=math.pi / 2, **top, **bar)
        figure.ray(source=sources["rows"], angle=0, **right, **bar)
        count = {"text": "count", "text_color": INK, "text_font_size": "10px"}
        beyond = _BAR_PIXELS + 2
        figure.text(
            source=sources["columns"], y_offset=-beyond, text_align="center", **top, **count
        )
        figure.text(
            source=sources["rows"],
            x_offset=beyond,
            angle=-math.pi / 2,
            text_align="center",
            **right,
            **count,
        )
        for colour, width in (("white", 5), ("colour", 2.5)):
            figure.scatter(
                source=sources["rings"],
                size=RING_PIXELS,
                fill_alpha=0,
                line_color=colour,
                line_width=width,
                name="rings",
            )
        figure.text(
            source=sources["values"],
            text_color="colour",
            text_font_size="11px",
            text_font={"value": "system-ui, sans-serif"},
            text_align="center",
            text_baseline="middle",
            name="values",
        )
        for colour, width in (("white", 5), (ACCENT, 2.5)):
            figure.rect(
                source=sources["focus"],
                width=1,
                height=1,
                fill_alpha=0,
                line_color=colour,
                line_width=width,
            )


def _rings(scene: Scene) -> Columns:
    picture = scene.picture
    width, height = scene.cell_pixels
    rings: Columns = {"x": [], "y": [], "colour": []}
    if min(width, height) < RING_PIXELS / 2:
        reach = math.ceil(RING_PIXELS / 2 / height), math.ceil(RING_PIXELS / 2 / width)
        xs, ys = picture.column_centres, picture.row_centres
        for kind in reversed(picture.by_kind):
            for row, column in picture.lone_cells(kind, reach):
                rings["x"].append(xs[column])
                rings["y"].append(ys[row])
                rings["colour"].append(MARKS[kind].colour)
    return rings


def _edge(scene: Scene, axis: int) -> Columns:
    """A stacked bar for each row or column of cells that holds bad values; the longest is named."""
    picture = scene.picture
    counts = picture.edge_counts(axis)
    ends = counts.cumsum(axis=0)
    kinds, cells = (indices[::-1] for indices in np.nonzero(counts))  # longest drawn first
    lengths = ends[kinds, cells]
    centres = picture.column_centres if axis else picture.row_centres
    colours = [mark.colour for mark in MARKS.values()]
    thickness = min(max(scene.cell_pixels[1 - axis], 2), 8)
    labels = [""] * lengths.size
    if labels:
        labels[int(lengths.argmax())] = short_number(int(lengths.max()))
    return {
        "at": centres[cells],
        "length": np.maximum(lengths / max(ends.max(), 1) * _BAR_PIXELS, 2),
        "colour": [colours[kind] for kind in kinds],
        "width": np.full(lengths.size, thickness),
        "count": labels,
    }


def _values(scene: Scene) -> Columns:
    """Each cell's value, once there is room; before that, the glyphs of the bad ones."""
    picture = scene.picture
    width, height = scene.cell_pixels
    labels: Columns = {"x": [], "y": [], "text": [], "colour": []}
    if min(width, height) < _LABEL_PIXELS[1] or not picture.counts.total_elements:
        return labels
    roomy = width >= _LABEL_PIXELS[0]
    single = picture.values_per_cell == 1
    xs, ys, grids = picture.column_centres, picture.row_centres, picture.by_kind
    for (row, column), value in np.ndenumerate(picture.extreme):
        kind = next((kind for kind, grid in grids.items() if grid[row, column]), None)
        if kind is not None:
            mark = MARKS[kind]
            text = f"{mark.glyph} {mark.label}" if roomy else mark.glyph
        elif roomy and single:
            text = short_number(float(value))
        else:
            continue
        on_dark = kind is None and scene.shades.levels[row, column] < 0.56
        labels["x"].append(xs[column])
        labels["y"].append(ys[row])
        labels["text"].append(text)
        labels["colour"].append("#f2f5f7" if on_dark else "#10151c")
    return labels


def _focus(scene: Scene) -> Columns:
    places = [scene.focus] if scene.focus else []
    return {"x": [column for _, column in places], "y": [row for row, _ in places]}


_FILLERS = {
    "rings": _rings,
    "rows": lambda scene: _edge(scene, 0),
    "columns": lambda scene: _edge(scene, 1),
    "values": _values,
    "focus": _focus,
}


def _cells(picture: Picture) -> Columns:
    """What the hover reads. A browser has no plain arrays of 64-bit integers."""
    grids = {name: getattr(picture, name) for name in ("nan", "pos_inf", "neg_inf", "extreme")}
    return {
        name: (grid.astype(np.float64) if grid.itemsize == 8 else grid).ravel()
        for name, grid in grids.items()
    }


def _geometry(picture: Picture) -> str:
    view, window = picture.view, picture.window
    places = {axis: ":" if size != 1 else "0" for axis, size in enumerate(picture.shape)}
    places |= {axis: str(index) for axis, index in view.fixed}
    for axis, role in ((view.row_axis, "row"), (view.column_axis, "column")):
        if axis is not None:
            places[axis] = role
    spans = {
        role: {"start": span.start, "stop": span.stop, "step": step, "cells": cells}
        for role, span, step, cells in (
            ("row", window.rows, picture.row_step, picture.nan.shape[0]),
            ("column", window.columns, picture.column_step, picture.nan.shape[1]),
        )
    }
    return json.dumps(
        {
            **spans,
            "places": list(places.values()),
            "depth": picture.depth,
            "labels": [mark.label for mark in MARKS.values()],
            "integers": is_integer(picture.dtype),
        }
    )
