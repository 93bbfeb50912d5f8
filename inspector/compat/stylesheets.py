"""One stylesheet for all the components in a layout, which Panel does not offer."""

from __future__ import annotations

import panel as pn
from bokeh.model import Model
from bokeh.models.css import InlineStyleSheet
from bokeh.models.plots import GridPlot, Plot
from bokeh.models.ui.ui_element import UIElement
from panel.viewable import Viewable


def share_stylesheet(css_class: str, css: str) -> None:
    """Give `css` to every component, present or added later, of any Column of this class."""

    def share(view: Viewable, root: Model) -> None:
        # Each component has a shadow root of its own. As one shared model, the sheet is sent once.
        sheet = None
        for frame in view.select(pn.Column):
            for component in frame.select() if css_class in frame.css_classes else ():
                model, _ = component._models.get(root.ref["id"], (None, None))
                # A plot needs no sheet, and its pane would refuse one that is not a string.
                if not isinstance(model, UIElement) or isinstance(model, Plot | GridPlot):
                    continue
                sheets = model.stylesheets
                held = [
                    s for s in sheets if isinstance(s, InlineStyleSheet) and s.name == css_class
                ]
                if held:
                    sheet = held[0]
                    continue
                sheet = sheet or InlineStyleSheet(css=css, name=css_class)
                # Before the component's own sheets, so that those win.
                place = max(0, len(sheets) - len(component.stylesheets))
                model.stylesheets = [*sheets[:place], sheet, *sheets[place:]]

    # Panel runs only the root's own hooks, and a frame may stand inside someone else's layout.
    Viewable._preprocessing_hooks.append(share)


class HtmlPane(pn.pane.HTML):
    """An HTML pane that keeps the shared stylesheet when its text changes."""

    priority = False  # never chosen by `pn.panel`

    def _update(self, ref: str, model: Model) -> None:
        # Panel would send every property again.
        text = self._process_param_change({"object": self.object})  # type: ignore[no-untyped-call]
        model.update(**text)
