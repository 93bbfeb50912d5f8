"""The one pane through which names reach the page."""

from __future__ import annotations

from typing import Any

from ..compat.stylesheets import HtmlPane
from ..markup.elements import html


class Text(HtmlPane):
    """A pane that shows a string as text and `Markup` as HTML. It takes no room while empty."""

    def __init__(self, content: str = "", **params: Any) -> None:
        sizing = "fixed" if "width" in params else "stretch_width"
        params = {"margin": 0, "sizing_mode": sizing, "visible": bool(content), **params}
        super().__init__(content, sanitize_html=True, sanitize_hook=_escaped, **params)
        self.param.watch(lambda event: self.param.update(visible=bool(event.new)), "object")


def _escaped(content: str) -> str:
    return str(html("{}", content))
