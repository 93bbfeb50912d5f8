"""Patches of BokehJS. Those for a whole page are in bokehjs.js, which the theme button runs."""

from __future__ import annotations

from pathlib import Path

from bokeh.models import CustomJS, HoverTool, Plot

PAGE_PATCHES = Path(__file__).with_name("bokehjs.js").read_text(encoding="utf-8")

_RENEW_HOVER = """
const view = cb_context.index.find_one(hover);
if (view?._current_bbox) {
  view._current_bbox = view.plot_view.frame.bbox.clone();
  view.plot_view.request_repaint();
}"""


def renew_hover(plot: Plot, hover: HoverTool) -> None:
    """Keep a tooltip up to date under a mouse that does not move.

    BokehJS renews it after each paint only while the frame is where the last mouse move found it,
    and a zoom shifts the frame whenever it changes the width of a tick label.
    """
    renew = CustomJS(args={"hover": hover}, code=_RENEW_HOVER)
    plot.js_on_change("inner_width", renew)
    plot.js_on_change("inner_height", renew)
