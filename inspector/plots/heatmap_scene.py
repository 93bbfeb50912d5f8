"""A picture with the way to show it, and the columns of data that each layer draws.

Each colour has a column of its own, empty where the colour does not apply. BokehJS may paint in
the middle of an update, and raises then if it finds a column of colours of the old length.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nanscope.engine.tensors.axes import labels_of
from nanscope.engine.tensors.dtypes import is_integer
from nanscope.engine.tensors.picture import Background, Picture, Shades
from nanscope.engine.wording import printable

from ..markup.symbols import SYMBOLS
from .labels import short_number

BAR_PIXELS = 18
EDGE_PIXELS = BAR_PIXELS + 12  # a bar and its count
RING_PIXELS = 16
MARGIN_PIXELS = EDGE_PIXELS + 50  # of a figure's height, beside its frame
_LABEL_PIXELS = (46, 13)  # the room that a cell needs for its value
_LIGHT_FROM = 0.56  # the shade from which dark text reads better than light

Columns = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """All that one frame of a heatmap shows."""

    picture: Picture
    background: Background
    palette: Sequence[str]
    height: int
    width: int = 760  # of the frame, as far as we know
    focus: tuple[int, int] | None = None  # the row and column to outline
    moves: int = 0  # the axes move to the picture's window whenever this changes

    @cached_property
    def shades(self) -> Shades:
        return self.picture.shades(self.background)

    @cached_property
    def layers(self) -> dict[str, Columns]:
        places = [self.focus] if self.focus else []
        return {
            "image": _image(self),
            "rings": _rings(self),
            "rows": _edge(self, 0),
            "columns": _edge(self, 1),
            "values": _values(self),
            "focus": {"x": [column for _, column in places], "y": [row for row, _ in places]},
            "cells": _cells(self.picture),
        }

    @property
    def cell_pixels(self) -> tuple[float, float]:
        rows, columns = self.picture.nan.shape
        return self.width / columns, max(self.height - MARGIN_PIXELS, 1) / rows


def geometry(picture: Picture) -> str:
    """What the hover needs to turn a position into coordinates, as JSON."""
    view, window = picture.view, picture.window
    places = {axis: ":" if size != 1 else "0" for axis, size in enumerate(picture.shape)}
    places |= {axis: str(index) for axis, index in view.fixed}
    for axis, role in ((view.row_axis, "row"), (view.column_axis, "column")):
        if axis is not None:
            places[axis] = role
    spans = {
        role: {
            "start": span.start,
            "stop": span.stop,
            "step": step,
            "cells": cells,
            "names": _cell_names(labels_of(axis, picture.axis_names), span, step),
        }
        for role, axis, span, step, cells in (
            ("row", view.row_axis, window.rows, picture.row_step, picture.nan.shape[0]),
            ("column", view.column_axis, window.columns, picture.column_step, picture.nan.shape[1]),
        )
    }
    return json.dumps(
        {
            **spans,
            "places": list(places.values()),
            "depth": picture.depth,
            "labels": [symbol.label for symbol in SYMBOLS.values()],
            "integers": is_integer(picture.dtype),
        }
    )


def _cell_names(labels: Sequence[str], span: range, step: int) -> list[str]:
    """The label of each row or column of cells: of its first and last, where it pools several."""
    ends = ((first, min(first + step, span.stop) - 1) for first in span[::step] if labels)
    return [printable(" … ".join(labels[at] for at in dict.fromkeys(pair))) for pair in ends]


def _image(scene: Scene) -> Columns:
    picture = scene.picture
    # The colour mapper's own cases paint the bad cells: NaN, above the scale and below it.
    bad = [grid > 0 for grid in picture.by_kind.values()]
    levels = np.select(bad, [np.nan, 2, -1], scene.shades.levels).astype(np.float32)
    rows, columns = levels.shape
    return {
        "image": [levels],
        "x": [picture.window.columns.start - 0.5],
        "y": [picture.window.rows.start - 0.5],
        "dw": [columns * picture.column_step],
        "dh": [rows * picture.row_step],
    }


def _rings(scene: Scene) -> Columns:
    picture = scene.picture
    width, height = scene.cell_pixels
    reach = math.ceil(RING_PIXELS / 2 / height), math.ceil(RING_PIXELS / 2 / width)
    kinds = picture.by_kind if max(reach) > 1 else {}
    rings = [(kind, *cell) for kind in kinds for cell in picture.lone_cells(kind, reach)]
    sizes = {
        name: np.array([RING_PIXELS if kind == name else np.nan for kind, _, _ in rings], float)
        for name in SYMBOLS
    }
    return {
        "x": picture.column_centres[[column for _, _, column in rings]],
        "y": picture.row_centres[[row for _, row, _ in rings]],
        **sizes,
    }


def _edge(scene: Scene, axis: int) -> Columns:
    """A stacked bar for each row or column of cells that holds bad values; the longest is named."""
    picture = scene.picture
    counts = picture.edge_counts(axis)
    cells = np.flatnonzero(counts.any(axis=0))
    counts = counts[:, cells]
    ends = counts.cumsum(axis=0)
    most = int(ends.max(initial=1))
    lengths = np.where(counts > 0, np.maximum(ends / most * BAR_PIXELS, 3), np.nan)
    labels = [""] * cells.size
    if labels:
        longest = np.flatnonzero(ends[-1] == most)
        labels[longest[longest.size // 2]] = short_number(most)
    return {
        "at": (picture.column_centres if axis else picture.row_centres)[cells],
        "width": np.full(cells.size, min(max(scene.cell_pixels[1 - axis] + 0.5, 2), 8)),
        "count": labels,
        **dict(zip(SYMBOLS, lengths, strict=True)),
    }


def _values(scene: Scene) -> Columns:
    """Each cell's value, once there is room; before that, the glyphs of the bad ones."""
    picture = scene.picture
    width, height = scene.cell_pixels
    labels: Columns = {"x": [], "y": [], "dark": [], "light": []}
    if min(width, height) < _LABEL_PIXELS[1] or not picture.counts.total_elements:
        return labels
    roomy = width >= _LABEL_PIXELS[0]
    single = picture.values_per_cell == 1
    xs, ys, grids = picture.column_centres, picture.row_centres, picture.by_kind
    for (row, column), value in np.ndenumerate(picture.extreme):
        kind = next((kind for kind, grid in grids.items() if grid[row, column]), None)
        if kind is not None:
            symbol = SYMBOLS[kind]
            text = f"{symbol.glyph} {symbol.label}" if roomy else symbol.glyph
        elif roomy and single:
            text = short_number(float(value))
        else:
            continue
        on_dark = kind is None and scene.shades.levels[row, column] < _LIGHT_FROM
        labels["x"].append(xs[column])
        labels["y"].append(ys[row])
        labels["dark"].append("" if on_dark else text)
        labels["light"].append(text if on_dark else "")
    return labels


def _cells(picture: Picture) -> Columns:
    """What the hover reads. A browser has no plain arrays of 64-bit integers."""
    grids = {name: getattr(picture, name) for name in ("nan", "pos_inf", "neg_inf", "extreme")}
    return {
        name: (grid.astype(np.float64) if grid.itemsize == 8 else grid).ravel()
        for name, grid in grids.items()
    }
