"""A pooled tensor, with NaN, +Inf and −Inf in their own colours over the finite values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np

from nanscope.engine.tensors.picture import Background, Picture
from nanscope.plots.heatmap_layers import EDGE_PIXELS, Scene, decorate
from nanscope.plots.theme import FINITE, MARKS


def heatmap(
    picture: Picture,
    *,
    height: int = 320,
    background: Background | None = None,
    palette: Sequence[str] = FINITE,
) -> Any:
    """A static heatmap, with hover, rings round lone bad values and counts along the edges."""
    scene = Scene(
        picture=picture,
        background=background or usual_background(picture),
        height=height,
        palette=palette,
    )
    return scene_image(scene)


def usual_background(picture: Picture) -> Background:
    """A pooled cell shows its extreme, whose sign is close to noise, so show its size."""
    return Background.VALUE if picture.values_per_cell == 1 else Background.LOG_MAGNITUDE


def scene_image(scene: Scene) -> Any:
    """One frame of a heatmap, static or live."""
    picture = scene.picture
    # The colour mapper's own cases paint the bad cells: NaN, above the scale and below it.
    levels = np.select(
        [grid > 0 for grid in picture.by_kind.values()], [np.nan, 2, -1], scene.shades.levels
    )
    top, left = picture.window.rows.start - 0.5, picture.window.columns.start - 0.5
    rows, columns = levels.shape
    bounds = (left, top, left + columns * picture.column_step, top + rows * picture.row_step)
    nan, above, below = (mark.colour for mark in MARKS.values())
    return hv.Image(levels[::-1].astype(np.float32), bounds=bounds).opts(
        backend="bokeh",
        cmap=list(scene.palette),
        clim=(0, 1),
        clipping_colors={"NaN": nan, "max": above, "min": below},
        colorbar=True,
        colorbar_opts={"width": 8, "padding": 0, "margin": EDGE_PIXELS + 8},
        invert_yaxis=True,
        apply_ranges=False,
        responsive=True,
        height=scene.height,
        toolbar="right",
        default_tools=[],
        tools=["pan", "box_zoom", "wheel_zoom", "reset"],
        active_tools=["pan", "wheel_zoom"] if scene.wheel else ["box_zoom"],
        shared_axes=False,
        hooks=[partial(decorate, scene)],
    )
