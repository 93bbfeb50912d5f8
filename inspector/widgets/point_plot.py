"""A plot whose points can be chosen with a tap."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import holoviews as hv

from ..workspace.state import Workspace
from .component import Component
from .layout import plot, stack


class PointPlot(Component):
    """The pane for a `point_chart`. It takes no room while it has none."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._pane = plot()
        # Not straight in a card: BokehJS misses a new child of one that it is still building.
        self._layout = stack(self._pane, visible=False)

    def draw(self, chart: hv.Overlay | None, on_tap: Callable[[int], None]) -> None:
        """Show a chart, or none. `on_tap` gets the `order` of the point that is tapped."""

        def tapped(index: list[int]) -> None:
            if index:  # HoloViews calls its subscribers without the document's lock
                (self._workspace.dispatch or operator.call)(partial(deliver, index[-1]))

        def deliver(point: int) -> None:
            if chart is not None and self._pane.object is chart:
                on_tap(int(chart.Points.I["order"][point]))

        self._pane.object = None
        if chart is not None:
            hv.streams.Selection1D(source=chart.Points.I, subscribers=[tapped])
        self._layout.visible = chart is not None
        self._pane.object = chart
