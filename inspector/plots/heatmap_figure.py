"""The figure of a live heatmap, in plain Bokeh: HoloViews takes twice as long to make it."""

from __future__ import annotations

from typing import Any

from bokeh.models import (
    BoxZoomTool,
    ColumnDataSource,
    Image,
    LinearAxis,
    LinearColorMapper,
    PanTool,
    Range1d,
    ResetTool,
    WheelZoomTool,
)
from bokeh.models.annotations.legends import ColorBar
from bokeh.models.renderers.glyph_renderer import GlyphRenderer
from bokeh.plotting import figure

from ..markup.symbols import SYMBOLS
from .heatmap_layers import HeatmapLayers
from .heatmap_scene import EDGE_PIXELS, Scene
from .theme import LOOK


def heatmap_figure(scene: Scene, *, wheel: bool) -> tuple[Any, HeatmapLayers]:
    """A figure, and the layers that draw each later scene on it.

    With `wheel`, the mouse's wheel zooms it, and so no longer scrolls the page.
    """
    pan, box, zoom = PanTool(), BoxZoomTool(), WheelZoomTool()
    drawn: Any = figure(
        x_range=Range1d(),
        y_range=Range1d(),
        x_axis_type=None,
        y_axis_type=None,
        tools=[pan, box, zoom, ResetTool()],
        active_drag=pan if wheel else box,
        active_scroll=zoom if wheel else None,
        title=None,
        sizing_mode="stretch_width",
        height=scene.height,
        min_border_top=EDGE_PIXELS,
        **LOOK["Plot"],
    )
    drawn.toolbar.update(**LOOK["Toolbar"])
    nan, above, below = (symbol.colour for symbol in SYMBOLS.values())
    shades = LinearColorMapper(
        palette=list(scene.palette), low=0, high=1, nan_color=nan, high_color=above, low_color=below
    )
    bar = ColorBar(color_mapper=shades, width=8, padding=EDGE_PIXELS + 2, **LOOK["BaseColorBar"])
    image: Any = GlyphRenderer(
        data_source=ColumnDataSource(),
        glyph=Image(image="image", x="x", y="y", dw="dw", dh="dh", color_mapper=shades),
    )
    drawn.update(
        renderers=[image],
        below=[LinearAxis(**LOOK["Axis"])],
        left=[LinearAxis(**LOOK["Axis"])],
        right=[bar],
    )
    layers = HeatmapLayers(drawn, image, bar)
    layers.draw(scene)
    return drawn, layers
