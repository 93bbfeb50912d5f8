"""Reading and driving a tab without a browser."""

import panel as pn

from nanscope.widgets.text import Text


def text_of(part):
    """The HTML of the texts that are in sight."""
    part = pn.panel(part)
    if not part.visible:
        return ""
    if isinstance(part, Text):
        return str(part.object)
    inner = " ".join(map(text_of, getattr(part, "objects", [])))
    return getattr(part, "content", inner)


def column(table):
    return [cells[0][0] for cells in table.cells]


def find(view, query):
    """Type in the browser's search box, and press Enter."""
    view.browser._handle_msg({"open": query, "match": 0})


def listed(view):
    return [(one.role, one.name) for one in view.chosen.tensors]


def pick(view, name=None, side=""):
    """Click on one of the chosen node's tensors, and return its heatmap."""
    tensors = {one.name: one for one in view.chosen.tensors}
    view.chosen.show(tensors[name] if name else view.chosen.tensor, side)
    return view.chosen.picture
