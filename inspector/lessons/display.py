"""A finding on a page: the same in the Lessons tab and in a notebook."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from ..markup.elements import html, join
from ..markup.resources import asset
from ..widgets.component import Component
from ..widgets.layout import card, styled
from ..widgets.live_plot import LivePlot
from ..widgets.text import Text
from .figures import Finding

STYLE = asset("styles/lesson.css")


class FindingCard(Component):
    """The card for a finding. Until cleared it redraws in place, so a slider causes no flicker."""

    def __init__(self, *, plot_height: str | None = None, **params: Any) -> None:
        self._text = Text(stylesheets=[STYLE])
        self._plots: list[LivePlot] = []
        self._plot_height = plot_height
        self._layout = card("", self._text, **params)

    def draw(self, finding: Finding) -> None:
        """The HTML figures share one pane, and so the card's height. Plots come below it."""
        texts = [_block(figure) for figure in finding.figures if isinstance(figure, str)]
        plots = [figure for figure in finding.figures if not isinstance(figure, str)]
        self._text.object = html(
            '<div class="ns-figures {}"><p class="ns-finding" role="status">{}</p>{}</div>',
            "" if plots else "ns-filling",
            finding.sentence,
            join(texts),
        )
        is_new = len(plots) != len(self._plots)
        if is_new:
            self._plots = [LivePlot(height=self._plot_height) for _ in plots]
        for pane, plot in zip(self._plots, plots, strict=True):
            pane.draw(plot)
        if is_new:
            self._layout[:] = [self._text, *self._plots]

    def clear(self) -> None:
        self._text.object = ""
        if self._plots:
            self._plots = []
            self._layout[:] = [self._text]


def _block(figure: str) -> Markup:
    return figure if isinstance(figure, Markup) else html("<p>{}</p>", figure)


def standalone(finding: Finding) -> Viewable:
    shown = FindingCard()
    shown.draw(finding)
    return styled(shown, max_width=860)
