"""Markup with buttons in it, as one component."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import param
from markupsafe import Markup
from panel.custom import JSComponent

from ..markup.elements import html
from ..markup.resources import asset, script


class Clickable(JSComponent):
    """Calls back with the `data-choice` of the element that is clicked."""

    content = param.String()

    _esm = script("clickable")
    _stylesheets = [asset("styles/choices.css")]  # noqa: RUF012 (Panel's own attribute)

    def __init__(self, on_choose: Callable[[str], None], **params: Any) -> None:
        super().__init__(**{"sizing_mode": "stretch_width", "margin": 0, **params})
        self._on_choose = on_choose

    def display(self, content: Markup) -> None:
        self.content = str(html("{}", content))

    def _handle_msg(self, data: Any) -> None:
        self._on_choose(str(data))
