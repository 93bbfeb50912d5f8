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
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._pane = plot()
        self._layout = stack(self._pane)

    def draw(self, chart: hv.Overlay, on_tap: Callable[[int], None]) -> None:
        """`on_tap` gets an index into the chart's one set of points."""

        def tapped(index: list[int]) -> None:
            if index:  # HoloViews calls its subscribers without the document's lock
                (self._workspace.dispatch or operator.call)(partial(deliver, index[-1]))

        def deliver(point: int) -> None:
            if self._pane.object is chart:
                on_tap(point)

        self.clear()
        hv.streams.Selection1D(source=chart.Points.I, subscribers=[tapped])
        self._pane.object = chart

    def clear(self) -> None:
        self._pane.object = None
