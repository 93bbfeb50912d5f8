"""A plot whose data is replaced in place, which is quick enough to follow a slider."""

from __future__ import annotations

from functools import partial

import holoviews as hv

from .component import Component
from .layout import plot, plot_box, stack


class LivePlot(Component):
    """The pane for a `live_overlay`. Every element shown must have the same parts as the first.

    `height`, in CSS, overrides theirs.
    """

    def __init__(self, *, height: str | None = None) -> None:
        self._pane = plot()
        box = partial(plot_box, height) if height else stack
        self._layout = box(self._pane, visible=False)
        self._pipe = hv.streams.Pipe()

    def draw(self, element: hv.Overlay | None) -> None:
        if element is not None:
            self._pipe.send(element)
            if self._pane.object is None:
                self._pane.object = hv.DynamicMap(lambda data: data, streams=[self._pipe])
        self._layout.visible = element is not None
