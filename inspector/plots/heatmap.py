"""A pooled tensor, with NaN, +Inf and −Inf in their own colours over the finite values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import holoviews as hv

from nanscope.engine.tensors.picture import Background, Picture

from ..markup.symbols import SYMBOLS
from .heatmap_layers import HeatmapLayers
from .heatmap_scene import EDGE_PIXELS, Scene
from .theme import FINITE


def heatmap(picture: Picture, *, palette: Sequence[str] = FINITE) -> Any:
    """A static heatmap, with hover, rings round lone bad values and counts along the edges."""
    background = usual_background(picture)
    scene = Scene(picture=picture, background=background, height=320, palette=palette)
    return _image(scene)


def usual_background(picture: Picture) -> Background:
    """Values, or magnitudes once cells are pooled: the sign of an extreme is close to noise."""
    return Background.VALUE if picture.values_per_cell == 1 else Background.LOG_MAGNITUDE


def _image(scene: Scene) -> Any:
    def decorate(plot: Any, _element: object) -> None:
        handles = plot.handles
        if "layers" not in handles:
            image, bar = handles["glyph_renderer"], handles["colorbar"]
            handles["layers"] = HeatmapLayers(plot.state, image, bar)
        handles["layers"].draw(scene)

    data = {name: column[0] for name, column in scene.layers["image"].items()}
    bounds = (data["x"], data["y"], data["x"] + data["dw"], data["y"] + data["dh"])
    shade = hv.Dimension("shade", range=(0, 1))
    nan, above, below = (symbol.colour for symbol in SYMBOLS.values())
    return hv.Image(data["image"][::-1], bounds=bounds, vdims=[shade]).opts(
        backend="bokeh",
        cmap=list(scene.palette),
        clipping_colors={"NaN": nan, "max": above, "min": below},
        colorbar=True,
        colorbar_opts={"width": 8, "padding": EDGE_PIXELS + 2},
        border=EDGE_PIXELS + 4,
        invert_yaxis=True,
        apply_ranges=False,
        responsive=True,
        height=scene.height,
        toolbar="right",
        default_tools=[],
        tools=["pan", "box_zoom", "wheel_zoom", "reset"],
        active_tools=["box_zoom"],
        shared_axes=False,
        hooks=[decorate],
    )
