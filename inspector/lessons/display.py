"""A finding on a page: the same in the Lessons tab and in a notebook."""

from __future__ import annotations

from typing import Any

from panel.viewable import Viewable

from ..markup.elements import html
from ..markup.resources import asset
from ..widgets.component import Component
from ..widgets.layout import card, styled
from ..widgets.live_plot import LivePlot
from ..widgets.text import Text
from .figures import Finding

STYLE = asset("styles/lesson.css")


class FindingCard(Component):
    """The card for a finding. Until cleared it redraws in place, so a slider causes no flicker."""

    def __init__(self, **params: Any) -> None:
        self._panes: list[Text | LivePlot] = []
        self._layout = card("", **params)

    def draw(self, finding: Finding) -> None:
        sentence = html('<p class="ns-finding" role="status">{}</p>', finding.sentence)
        figures = (sentence, *finding.figures)
        are_text = [isinstance(figure, str) for figure in figures]
        is_new = are_text != [isinstance(pane, Text) for pane in self._panes]
        if is_new:
            self._panes = [Text(stylesheets=[STYLE]) if text else LivePlot() for text in are_text]
        for pane, figure in zip(self._panes, figures, strict=True):
            if isinstance(pane, Text):
                pane.object = figure
            else:
                pane.draw(figure)
        if is_new:
            self._layout[:] = self._panes

    def clear(self) -> None:
        self._panes = []
        self._layout.clear()


def standalone(finding: Finding) -> Viewable:
    shown = FindingCard()
    shown.draw(finding)
    return styled(shown, max_width=860)
