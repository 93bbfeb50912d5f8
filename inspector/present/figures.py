"""The plots of a saved page, with the one copy of BokehJS that draws them."""

from __future__ import annotations

from markupsafe import Markup

from ..markup.elements import html


class Figures:
    """A page's plots. It imports the plotting libraries, which take seconds, only for the first."""

    def __init__(self) -> None:
        self._items: list[str] = []

    def add(self, element: object) -> Markup:
        """The place on the page where `element` will be drawn."""
        from bokeh.core.json_encoder import serialize_json
        from bokeh.core.types import ID
        from bokeh.document import Document
        from bokeh.embed import json_item

        from ..plots.theme import BOKEH_THEME, RENDERER

        # A document of its own keeps it apart from the session that asked for it.
        plot = RENDERER.get_plot(element, doc=Document())
        target = ID(f"figure-{len(self._items)}")
        self._items.append(serialize_json(json_item(plot.state, target, theme=BOKEH_THEME)))
        plot.cleanup()
        return html('<div class="ns-figure" id="{}"></div>', target)

    def scripts(self) -> Markup:
        if not self._items:
            return Markup()
        from bokeh.resources import Resources

        library = "\n".join(Resources(mode="inline", components=["bokeh"]).js_raw)
        # No name in the data can close the script element.
        items = ",".join(self._items).replace("<", "\\u003c")
        draw = f"for (const item of [{items}]) Bokeh.embed.embed_item(item);"
        return Markup(f"<script>{library}</script>\n<script>{draw}</script>\n")
