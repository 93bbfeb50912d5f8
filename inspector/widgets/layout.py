"""The few layouts that every tab is made of, and the style that they share."""

from __future__ import annotations

from typing import Any

import panel as pn
from bokeh.model import Model
from bokeh.models.css import InlineStyleSheet
from bokeh.models.plots import GridPlot, Plot
from bokeh.models.ui.ui_element import UIElement
from panel.viewable import Viewable

from ..markup.elements import html
from ..markup.resources import stylesheet
from ..plots.theme import BOKEH_THEME, RENDERER
from .text import Text

_FRAME = "ns-frame"


def stack(*items: Any, **params: Any) -> pn.Column:
    return pn.Column(*items, **_box("ns-stack", params))


def row(*items: Any, **params: Any) -> pn.Row:
    """Side by side, or one under another on a narrow page."""
    return pn.Row(*items, **_box("ns-row", params))


def toolbar(*items: Any, **params: Any) -> pn.Row:
    """Small controls on one baseline."""
    return pn.Row(*items, **_box("ns-toolbar", params))


def card(title: str, *items: Any, **params: Any) -> pn.Column:
    heading = Text(html('<h2 class="ns-title">{}</h2>', title) if title else "")
    return pn.Column(heading, *items, **_box("ns-card", params))


def plot(element: Any = None, **params: Any) -> pn.pane.HoloViews:
    defaults = {"sizing_mode": "stretch_width", "margin": 0, "linked_axes": False}
    return pn.pane.HoloViews(element, renderer=RENDERER, theme=BOKEH_THEME, **defaults | params)


def styled(*items: Any, **params: Any) -> pn.Column:
    """A frame whose components, those added later too, all get our stylesheet."""
    return pn.Column(*items, **_box(_FRAME, params))


def _box(kind: str, params: dict[str, Any]) -> dict[str, Any]:
    sizing = "stretch_width" if params.get("width") is None else None
    classes = [kind, *params.get("css_classes", ())]
    return {"sizing_mode": sizing, "margin": 0, **params, "css_classes": classes}


def _share_stylesheet(view: Viewable, root: Model) -> None:
    # Each component has a shadow root of its own. As one shared model, the sheet is sent once.
    sheet = None
    for frame in view.select(pn.Column):
        for component in frame.select() if _FRAME in frame.css_classes else ():
            model, _ = component._models.get(root.ref["id"], (None, None))
            # A plot needs no sheet, and its pane would refuse one that is not a string.
            if not isinstance(model, UIElement) or isinstance(model, Plot | GridPlot):
                continue
            if held := _our_sheet(model):
                sheet = held
                continue
            sheet = sheet or InlineStyleSheet(css=stylesheet("content", "controls"), name=_FRAME)
            # Before the component's own sheets, so that those win.
            place = max(0, len(model.stylesheets) - len(component.stylesheets))
            model.stylesheets = [*model.stylesheets[:place], sheet, *model.stylesheets[place:]]


def _our_sheet(model: UIElement) -> InlineStyleSheet | None:
    sheets = (s for s in model.stylesheets if isinstance(s, InlineStyleSheet))
    return next((sheet for sheet in sheets if sheet.name == _FRAME), None)


# Panel runs only the root's own hooks, and a frame may stand inside someone else's layout.
Viewable._preprocessing_hooks.append(_share_stylesheet)
