"""The sections of a saved page, shown live."""

from __future__ import annotations

from collections.abc import Iterable

from panel.viewable import Viewable

from ..present.content import Section
from .layout import card, plot
from .text import Text


def section_cards(sections: Iterable[Section]) -> list[Viewable]:
    return [
        card(section.title, *(Text(b) if isinstance(b, str) else plot(b) for b in section.blocks))
        for section in sections
        if section.blocks
    ]
