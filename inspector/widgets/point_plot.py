"""A plot whose points can be chosen with a tap. Its figure is made once, and redrawn in place."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import holoviews as hv

from ..workspace.state import Workspace
from .component import Component
from .layout import plot, stack


class PointPlot(Component):
    """The pane for `point_chart`s that have the same parts. It takes no room while it has none."""

    def __init__(self, workspace: Workspace) -> None:
        self.chart: hv.Overlay | None = None
        self._workspace = workspace
        self._on_tap: Callable[[int], None] = lambda _: None
        self._pane, self._pipe = plot(), hv.streams.Pipe()
        self._sources = weakref.WeakSet[Any]()  # of the points, wherever this is displayed
        # Not straight in a card: BokehJS misses a new child of one that it is still building.
        self._layout = stack(self._pane, visible=False)

    def draw(self, chart: hv.Overlay | None, on_tap: Callable[[int], None]) -> None:
        """Show a chart, or none. `on_tap` gets the `order` of the point that is tapped."""
        self.chart, self._on_tap = chart, on_tap
        self._layout.visible = chart is not None
        if chart is not None:
            # HoloViews keeps hooks in a global table, which must not keep a closed tab alive.
            hook = partial(PointPlot._attach, weakref.proxy(self))
            self._pipe.send(chart.opts(backend="bokeh", hooks=[hook]))
            if self._pane.object is None:
                self._pane.object = hv.DynamicMap(lambda data: data, streams=[self._pipe])

    def _attach(self, shown: Any, _element: object) -> None:
        source = shown.state.renderers[-1].data_source
        source.selected.indices = []
        if source not in self._sources:
            self._sources.add(source)
            source.selected.on_change("indices", self._tapped)

    def _tapped(self, attr: str, old: list[int], new: list[int]) -> None:
        if new:
            (self._workspace.dispatch or operator.call)(partial(self._deliver, self.chart, new[-1]))

    def _deliver(self, chart: Any, point: int) -> None:
        is_current = chart is not None and chart is self.chart
        if is_current and point in range(len(chart.Points.I)):
            self._on_tap(int(chart.Points.I["order"][point]))
