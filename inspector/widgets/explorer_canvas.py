"""The live heatmap: one figure that is redrawn in place, and reports where the user zooms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import holoviews as hv
from panel.viewable import Viewable

from nanscope.engine.tensors.picture import Background, Picture
from nanscope.engine.tensors.view import Window
from nanscope.plots.heatmap import scene_image
from nanscope.plots.heatmap_layers import Scene
from nanscope.widgets.layout import plot, stack

Span = tuple[float, float] | None


class Canvas:
    def __init__(
        self, on_zoom: Callable[[Window], None], *, height: int, palette: Sequence[str], wheel: bool
    ) -> None:
        self.scene: Scene | None = None
        self.width = Scene.width
        self._on_zoom = on_zoom
        self._height, self._palette, self._wheel = height, palette, wheel
        self._frames = hv.streams.Pipe()
        self._layout = stack(css_classes=["ns-heatmap"])

    def draw(
        self, picture: Picture, background: Background, *, focus: tuple[int, int] | None, move: bool
    ) -> None:
        """`move` takes the axes to the picture's window; after a zoom they are there already."""
        visit = 0 if self.scene is None else self.scene.visit + move
        self._send(
            Scene(
                picture=picture,
                background=background,
                focus=focus,
                visit=visit,
                width=self.width,
                height=self._height,
                palette=self._palette,
                wheel=self._wheel,
            )
        )
        if not self._layout.objects:
            self._layout.objects = [plot(self._live_image())]
        self._layout.param.update(visible=True, styles={"opacity": "1", "pointer-events": "auto"})

    def dim(self) -> None:
        """Show that the picture is about to be replaced."""
        self._layout.styles = {"opacity": "0.3", "pointer-events": "none"}

    def hide(self) -> None:
        self._layout.visible = False

    def __panel__(self) -> Viewable:
        return self._layout

    def _send(self, scene: Scene) -> None:
        self.scene = scene
        self._frames.send(scene)

    def _live_image(self) -> Any:
        image = hv.DynamicMap(lambda data: scene_image(data), streams=[self._frames])
        # HoloViews holds these streams weakly.
        self._ranges = hv.streams.RangeXY(source=image, subscribers=[self._zoomed])
        self._size = hv.streams.PlotSize(source=image, subscribers=[self._resized])
        return image

    def _zoomed(self, x_range: Span, y_range: Span) -> None:
        if x_range and y_range and all(map(math.isfinite, (*x_range, *y_range))):
            self._on_zoom(Window(_covered(y_range), _covered(x_range)))

    def _resized(self, width: int | None, **_: object) -> None:
        if width and abs(width - self.width) > self.width / 10:
            self.width = width
            if self.scene is not None:
                self._send(replace(self.scene, width=width))


def _covered(span: tuple[float, float]) -> range:
    """The indices in sight between two positions; index i reaches from i − ½ to i + ½."""
    return range(math.floor(min(span) + 0.501), math.ceil(max(span) + 0.499))
