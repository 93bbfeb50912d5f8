"""A form that is folded into one line, and built only when it is first opened."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from markupsafe import Markup

from ..markup.elements import html, join
from .clickable import Clickable
from .component import Component
from .layout import card


class Fold(Component):
    """The form. Its `line`, which says what it holds and opens it, is for the tab to place."""

    def __init__(self, build: Callable[[], Iterable[Any]]) -> None:
        self.is_built = False
        self.line = Clickable(lambda _: self.unfold(not self._layout.visible), min_width=260)
        self._build, self._summary = build, Markup()
        self._layout = card("", visible=False)

    def summarise(self, parts: Iterable[Markup]) -> None:
        self._summary = join(parts, " · ")
        self._draw_line()

    def unfold(self, is_open: bool = True) -> None:
        if is_open and not self.is_built:
            self.is_built = True
            self._layout.objects = list(self._build())
        self._layout.visible = is_open
        self._draw_line()

    def _draw_line(self) -> None:
        is_open = self._layout.visible
        line = html(
            '<button class="ns-button ns-fold" data-choice="" aria-expanded="{}">'
            "<span>{}</span><span>{}</span></button>",
            str(is_open).lower(),
            self._summary,
            "Fold ▴" if is_open else "Change ▾",
        )
        self.line.display(line)
