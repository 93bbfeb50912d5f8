"""The one pane through which names reach the page."""

from __future__ import annotations

from typing import Any

import panel as pn

from nanscope.markup import html


class Text(pn.pane.HTML):
    """Shows a string as text and `Markup` as HTML, and takes no room while it is empty."""

    priority = False  # never chosen by `pn.panel`

    def __init__(self, content: str = "", **params: Any) -> None:
        sizing = "fixed" if "width" in params else "stretch_width"
        super().__init__(content, **{"margin": 0, "sizing_mode": sizing, **params})

    def _transform_object(self, obj: Any) -> dict[str, Any]:
        shown = super()._transform_object(str(html("{}", obj or "")))
        return {**shown, "css_classes": [*self.css_classes, *([] if obj else ["ns-empty"])]}
