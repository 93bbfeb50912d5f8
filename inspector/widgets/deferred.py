"""Parts of a tab that are built only once they are wanted: by a click, or by coming into view."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from markupsafe import Markup
from panel.custom import JSComponent

from ..markup.elements import html, join
from ..markup.resources import script
from ..workspace.state import Workspace
from .clickable import Clickable
from .component import Component
from .layout import stack
from .text import Text


class Deferred(Component):
    """A place for what `build` returns."""

    def __init__(
        self, workspace: Workspace, build: Callable[[], Iterable[Any]], *first: Any
    ) -> None:
        self.is_built = False
        self._workspace, self._build = workspace, build
        self._update: Callable[[], None] | None = None
        self._layout = stack(*first)

    def update(self, callback: Callable[[], None] | None) -> None:
        """Call back once it is built, and after what is being drawn now. Only the last counts."""
        self._update = callback
        if self.is_built and callback is not None:
            (self._workspace.dispatch or operator.call)(self._catch_up)

    def build(self) -> None:
        if not self.is_built:
            self.is_built = True
            parts = list(self._build())
            self._catch_up()
            self._layout.objects = parts

    def _catch_up(self) -> None:
        callback, self._update = self._update, None
        if callback is not None:
            callback()


class _Marker(JSComponent):
    _esm = script("in_view")


class WhenSeen(Deferred):
    """Built when it is scrolled into view; at once, where no page could say so."""

    def __init__(self, workspace: Workspace, build: Callable[[], Iterable[Any]]) -> None:
        # The room below it lets a page that just fits its window be scrolled.
        marker = _Marker(sizing_mode="stretch_width", height=120, margin=0)
        marker.on_msg(lambda _: self.build())
        super().__init__(workspace, build, marker)

    def update(self, callback: Callable[[], None] | None) -> None:
        super().update(callback)
        if self._workspace.dispatch is None and callback is not None:
            self.build()


class Fold(Deferred):
    """A form, and the `line` that says what it holds and opens it."""

    def __init__(self, workspace: Workspace, build: Callable[[], Iterable[Any]]) -> None:
        self.line = Clickable(lambda _: self.unfold(not self._layout.visible), min_width=260)
        super().__init__(workspace, build, Text())  # Bokeh warns of an empty layout
        self._layout.visible = False
        self._summary = Markup()

    def summarise(self, parts: Iterable[Markup]) -> None:
        self._summary = join(parts, " · ")
        self._draw_line()

    def unfold(self, is_open: bool = True) -> None:
        if is_open:
            self.build()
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
