"""The base of our widgets and views."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from panel.layout import ListPanel
from panel.viewable import Viewable
from panel.widgets import Widget


class Component:
    """A part of the page. It can stand in any Panel layout, where it shows its `_layout`."""

    _layout: ListPanel
    _is_quiet = False

    def __panel__(self) -> Viewable:
        return self._layout

    def _watch(self, callback: Callable[[], object], *widgets: Widget) -> None:
        """Call back whenever one of these gets another value, unless it is set `_quietly`."""
        for widget in widgets:
            widget.param.watch(lambda _: self._is_quiet or callback(), "value")

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Set widgets to show what is so already, without the callbacks of `_watch`."""
        was_quiet, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = was_quiet
