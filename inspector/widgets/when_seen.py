"""A part of the page that is built only once it is scrolled into sight."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import param
from panel.custom import JSComponent

from ..markup.resources import script
from ..workspace.state import Workspace
from .component import Component
from .layout import stack


class Lookout(JSComponent):
    """An empty box that counts how often it has come into sight."""

    sightings = param.Integer()

    _esm = script("lookout")


class WhenSeen(Component):
    """The place of content that is costly to make. It keeps `height` pixels for it until then."""

    def __init__(self, workspace: Workspace, *, height: int) -> None:
        self._workspace = workspace
        self._make: Callable[[], Any] | None = None
        self._lookout = Lookout(height=height, sizing_mode="stretch_width", margin=0, visible=False)
        self._lookout.param.watch(self._seen, "sightings")
        self._content = stack(visible=False)
        self._layout = stack(self._lookout, self._content, visible=False)

    def show(self, make: Callable[[], Any] | None) -> None:
        """Hide what was here, and show what `make` returns, if anything, once it would be seen."""
        self._make = make
        self._content.visible = False
        self._layout.visible = self._lookout.visible = make is not None
        if self._workspace.dispatch is None:  # no browser is there to say what it sees
            self._fill()

    def _seen(self, _: object) -> None:
        (self._workspace.dispatch or operator.call)(self._fill)

    def _fill(self) -> None:
        make, self._make = self._make, None
        if make is not None:
            self._content.param.update(objects=[make()], visible=True)
            self._lookout.visible = False
