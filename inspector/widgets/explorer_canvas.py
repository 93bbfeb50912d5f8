"""The live heatmap: one figure that is redrawn in place, and reports where the user zooms."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import holoviews as hv
from bokeh.events import RangesUpdate
from panel.io import unlocked

from nanscope.engine.tensors.picture import Background, Picture
from nanscope.engine.tensors.view import Window

from ..plots.heatmap import scene_image
from ..plots.heatmap_layers import decorate
from ..plots.heatmap_scene import Scene
from .component import Component
from .layout import plot, stack
from .text import Text

_WHEEL_PAUSE_MILLISECONDS = 20  # after which BokehJS reports a zoom; it would wait 500


class Canvas(Component):
    def __init__(
        self, on_zoom: Callable[[Window], None], *, height: int, palette: Sequence[str], wheel: bool
    ) -> None:
        self.scene: Scene | None = None
        self.width = Scene.width
        self._on_zoom = on_zoom
        self._height, self._palette, self._wheel = height, palette, wheel
        self._plots = weakref.WeakSet[Any]()  # one for each place where this is displayed
        self._layout = stack(Text(), visible=False)  # Bokeh warns of an empty layout

    def draw(
        self, picture: Picture, background: Background, *, focus: tuple[int, int] | None, move: bool
    ) -> None:
        """Draw a picture. `move` takes the axes to its window, where a zoom has them already."""
        is_first = self.scene is None
        moves = 0 if self.scene is None else self.scene.moves + move
        scene = Scene(
            picture=picture,
            background=background,
            focus=focus,
            moves=moves,
            width=self.width,
            height=self._height,
            palette=self._palette,
            wheel=self._wheel,
        )
        self._send(scene)
        if is_first:
            self._layout.objects = [plot(self._live_image(scene))]
        self._layout.param.update(visible=True, styles={"opacity": "1", "pointer-events": "auto"})

    def dim(self) -> None:
        """Show that the picture is about to be replaced."""
        self._layout.styles = {"opacity": "0.3", "pointer-events": "none"}

    def hide(self) -> None:
        self._layout.visible = False

    def _send(self, scene: Scene) -> None:
        # Not through a DynamicMap: each of its frames makes Bokeh walk the whole page's models,
        # which takes longer than pooling a gigabyte.
        self.scene = scene
        for shown in self._plots:
            if shown.document is not None:
                with unlocked():  # a widget's callback does not hold the document's lock
                    decorate(shown, scene)
                shown.push()

    def _live_image(self, scene: Scene) -> Any:
        # HoloViews keeps hooks in a global table, which must not keep a closed tab alive.
        canvas = weakref.proxy(self)

        def attach(shown: Any, _element: object) -> None:
            if shown not in canvas._plots:
                canvas._plots.add(shown)
                # HoloViews' RangeXY would wait a tenth of a second more.
                shown.state.on_event(RangesUpdate, canvas._zoomed)
                shown.state.lod_timeout = _WHEEL_PAUSE_MILLISECONDS
            decorate(shown, canvas.scene)

        image = scene_image(scene, attach)
        hv.streams.PlotSize(source=image, subscribers=[self._resized])
        return image

    def _zoomed(self, event: Any) -> None:
        rows, columns = (event.y0, event.y1), (event.x0, event.x1)
        if all(end is not None and math.isfinite(end) for end in (*rows, *columns)):
            self._on_zoom(Window(_covered(rows), _covered(columns)))

    def _resized(self, width: int | None, **_: object) -> None:
        if width and abs(width - self.width) > self.width / 10:
            self.width = width
            if self.scene is not None:
                self._send(replace(self.scene, width=width))


def _covered(span: tuple[float, float]) -> range:
    """The indices in sight between two positions; index i reaches from i − ½ to i + ½."""
    return range(math.floor(min(span) + 0.501), math.ceil(max(span) + 0.499))
