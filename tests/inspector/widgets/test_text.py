from html import unescape

from bokeh.document import Document
from markupsafe import Markup

from nanscope.widgets.text import Text


def test_a_string_is_escaped_and_markup_is_not():
    pane = Text("<b>name</b>")
    model = pane.get_root(Document())
    assert unescape(model.text) == "&lt;b&gt;name&lt;/b&gt;"  # Panel escapes all once more
    pane.object = Markup("<i>ours</i>")
    assert unescape(model.text) == "<i>ours</i>"
    pane.object = "<img src=x>"
    assert unescape(model.text) == "&lt;img src=x&gt;"


def test_it_takes_no_room_while_it_is_empty():
    pane = Text()
    model = pane.get_root(Document())
    assert not model.visible
    pane.object = "text"
    assert model.visible
    pane.object = Markup()
    assert not model.visible
