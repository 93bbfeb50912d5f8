"""The few layouts that every tab is made of, and the style that they share."""

from __future__ import annotations

from typing import Any

import panel as pn

from ..compat.stylesheets import share_stylesheet
from ..markup.elements import html
from ..markup.resources import stylesheet
from .text import Text

_FRAME = "ns-frame"
share_stylesheet(_FRAME, stylesheet("content", "controls"))


def stack(*items: Any, **params: Any) -> pn.Column:
    return pn.Column(*items, **_box("ns-stack", params))


def row(*items: Any, **params: Any) -> pn.Row:
    """Items side by side, or one under another on a narrow page."""
    return pn.Row(*items, **_box("ns-row", params))


def toolbar(*items: Any, **params: Any) -> pn.Row:
    """Small controls on one baseline."""
    return pn.Row(*items, **_box("ns-toolbar", params))


def card(title: str, *items: Any, **params: Any) -> pn.Column:
    heading = Text(html('<h2 class="ns-title">{}</h2>', title) if title else "")
    return pn.Column(heading, *items, **_box("ns-card", params))


def plot_box(height: str, *items: Any, **params: Any) -> pn.Column:
    """A box of a height in CSS, such as a share of the window's, which the figure in it fills."""
    rule = f"height: {height} !important; flex: none !important; max-height: none !important"
    return stack(*items, stylesheets=[f":host > .bk-Figure {{ {rule} }}"], **params)


def plot(element: Any = None, **params: Any) -> pn.pane.HoloViews:
    from ..plots.theme import BOKEH_THEME, RENDERER  # the page's frame does not wait for HoloViews

    defaults = {"sizing_mode": "stretch_width", "margin": 0, "linked_axes": False}
    return pn.pane.HoloViews(element, renderer=RENDERER, theme=BOKEH_THEME, **defaults | params)


def styled(*items: Any, **params: Any) -> pn.Column:
    """A frame whose components, those added later too, all get our stylesheet."""
    return pn.Column(*items, **_box(_FRAME, params))


def _box(kind: str, params: dict[str, Any]) -> dict[str, Any]:
    sizing = "stretch_width" if params.get("width") is None else None
    classes = [kind, *params.get("css_classes", ())]
    return {"sizing_mode": sizing, "margin": 0, **params, "css_classes": classes}
