"""The statistics and histograms beneath a heatmap."""

from __future__ import annotations

from markupsafe import Markup

from nanscope.engine.tensors.statistics import Statistics

from ..markup.elements import facts, muted
from ..plots.histogram import magnitude_histogram, value_histogram
from .component import Component
from .layout import plot, row, stack
from .text import Text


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

    def __init__(self) -> None:
        self.facts = Text()
        self._plots = row(Text(), visible=False)  # Bokeh warns of an empty layout
        self._layout = stack(self.facts, self._plots)

    def show(self, found: Statistics | None) -> None:
        self.facts.object = statistics_facts(found)
        if found is not None:
            histograms = (value_histogram(found), magnitude_histogram(found))
            self._plots.objects = [stack(plot(histogram)) for histogram in histograms]
        self._plots.visible = found is not None

    def clear(self) -> None:
        self.facts.object = ""
        self._plots.visible = False
