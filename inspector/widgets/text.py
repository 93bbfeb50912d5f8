"""The one pane through which names reach the page."""

from __future__ import annotations

from typing import Any

import panel as pn
from bokeh.model import Model

from ..markup.elements import html


class Text(pn.pane.HTML):
    """Shows a string as text and `Markup` as HTML, and takes no room while it is empty."""

    priority = False  # never chosen by `pn.panel`

    def __init__(self, content: str = "", **params: Any) -> None:
        sizing = "fixed" if "width" in params else "stretch_width"
        super().__init__(content, **{"margin": 0, "sizing_mode": sizing, **params})

    def _transform_object(self, obj: Any) -> dict[str, Any]:
        return super()._transform_object(str(html("{}", obj or "")))

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        properties: dict[str, Any] = super()._process_param_change(params)
        return {**properties, "visible": self.visible and bool(self.object)}

    def _update(self, ref: str, model: Model) -> None:
        # Panel would send every property again, and so drop the frame's stylesheet.
        model.update(**self._process_param_change({"object": self.object}))

    @property
    def _linked_properties(self) -> tuple[str, ...]:
        return ()  # or being empty would come back from the browser as `visible = False`
