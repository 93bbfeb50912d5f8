"""A finding on a page: the same in the Lessons tab and in a notebook."""

from __future__ import annotations

from panel.viewable import Viewable

from nanscope.lessons.figures import Finding
from nanscope.markup import html
from nanscope.resources import asset
from nanscope.widgets.layout import card, plot, styled
from nanscope.widgets.text import Text

STYLE = asset("styles/lesson.css")


def panes(finding: Finding) -> list[Viewable]:
    sentence = html('<p class="ns-finding" role="status">{}</p>', finding.sentence)
    return [
        Text(figure, stylesheets=[STYLE]) if isinstance(figure, str) else plot(figure)
        for figure in (sentence, *finding.figures)
    ]


def standalone(finding: Finding) -> Viewable:
    return styled(card("", *panes(finding)), max_width=860)
