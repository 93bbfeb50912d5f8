"""The statistics and histograms beneath a heatmap."""

from __future__ import annotations

from functools import partial

from markupsafe import Markup
from panel.viewable import Viewable

from nanscope.engine.tensors.statistics import Statistics

from ..markup.elements import facts, muted
from ..plots.histogram import magnitude_histogram, value_histogram
from ..workspace.state import Workspace
from .component import Component
from .layout import plot, row, stack
from .text import Text
from .when_seen import WhenSeen


def statistics_facts(found: Statistics | None) -> Markup:
    if found is None:
        return muted("There is no finite value, so there are no statistics.")
    return facts(
        {
            "Finite values": found.finite_count,
            "Minimum": found.minimum,
            "Maximum": found.maximum,
            "Mean": found.mean,
            "Standard deviation": found.std,
            "Zeros": found.zeros,
        }
    )


class Summary(Component):
    """The statistics of a tensor's finite values, and their two histograms."""

    def __init__(self, workspace: Workspace) -> None:
        self.facts = Text()
        self._histograms = WhenSeen(workspace, height=220)
        self._layout = stack(self.facts, self._histograms)

    def show(self, found: Statistics | None) -> None:
        self.facts.object = statistics_facts(found)
        self._histograms.show(partial(_histograms, found) if found else None)

    def clear(self) -> None:
        self.facts.object = ""
        self._histograms.show(None)


def _histograms(found: Statistics) -> Viewable:
    return row(*(stack(plot(draw(found))) for draw in (value_histogram, magnitude_histogram)))
