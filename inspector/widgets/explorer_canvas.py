"""The live heatmap: one figure that is redrawn in place, and reports where the user zooms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import panel as pn
from bokeh.events import RangesUpdate

from nanscope.engine.tensors.picture import Background, Picture
from nanscope.engine.tensors.view import Window

from ..plots.heatmap_figure import heatmap_figure
from ..plots.heatmap_layers import HeatmapLayers
from ..plots.heatmap_scene import MARGIN_PIXELS, Scene
from .component import Component
from .layout import plot_box

_WHEEL_PAUSE_MILLISECONDS = 20  # after which BokehJS reports a zoom; it would wait 500
_USUAL_HEIGHT = 400
_LIVE = {"opacity": "1", "pointer-events": "auto"}
_DIMMED = {"opacity": "0.3", "pointer-events": "none"}


class Canvas(Component):
    """A heatmap's place. Its `height` is in pixels, or in CSS to follow the window."""

    def __init__(
        self,
        on_zoom: Callable[[Window], None],
        *,
        height: int | str,
        palette: Sequence[str],
        wheel: bool,
    ) -> None:
        self.scene: Scene | None = None
        # Guesses, until the browser has measured the figure.
        self.width, self.height = Scene.width, height if isinstance(height, int) else _USUAL_HEIGHT
        self._on_zoom = on_zoom
        self._palette, self._wheel = palette, wheel
        self._layers: HeatmapLayers | None = None
        self._layout = plot_box(f"{height}px" if isinstance(height, int) else height, visible=False)

    def draw(
        self, picture: Picture, background: Background, *, focus: tuple[int, int] | None, move: bool
    ) -> None:
        """Draw a picture. `move` takes the axes to its window, where a zoom has them already."""
        scene = Scene(
            picture=picture,
            background=background,
            focus=focus,
            moves=0 if self.scene is None else self.scene.moves + move,
            width=self.width,
            height=self.height,
            palette=self._palette,
        )
        self._send(scene)
        self._layout.param.update(visible=True, styles=_LIVE)

    def dim(self) -> None:
        """Show that the picture is about to be replaced."""
        if self.scene is not None:
            self._layout.styles = _DIMMED

    def hide(self) -> None:
        self._layout.visible = False

    def _send(self, scene: Scene) -> None:
        self.scene = scene
        if self._layers is None:
            figure, self._layers = heatmap_figure(scene, wheel=self._wheel)
            figure.lod_timeout = _WHEEL_PAUSE_MILLISECONDS
            figure.on_event(RangesUpdate, self._zoomed)
            for side in ("inner_width", "inner_height"):
                figure.on_change(side, self._resized)
            self._layout.objects = [pn.pane.Bokeh(figure, margin=0)]
            return
        with pn.io.unlocked():  # a widget's callback does not hold the document's lock
            self._layers.draw(scene)
        pn.io.push_notebook(self._layout)

    def _zoomed(self, event: Any) -> None:
        rows, columns = (event.y0, event.y1), (event.x0, event.x1)
        if all(end is not None and math.isfinite(end) for end in (*rows, *columns)):
            self._on_zoom(Window(_covered(rows), _covered(columns)))

    def _resized(self, attr: str, old: object, new: int) -> None:
        side, size = ("width", new) if attr == "inner_width" else ("height", new + MARGIN_PIXELS)
        known = getattr(self, side)
        if self.scene is not None and new > 0 and abs(size - known) > known / 10:
            setattr(self, side, size)
            self._send(replace(self.scene, width=self.width, height=self.height))


def _covered(span: tuple[float, float]) -> range:
    """The indices in sight between two positions; index i reaches from i − ½ to i + ½."""
    return range(math.floor(min(span) + 0.501), math.ceil(max(span) + 0.499))
