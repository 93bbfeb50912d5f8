"""That a layout's own stylesheet does not reach its components is shown in a browser test."""

import panel as pn
import pytest
from bokeh.document import Document
from bokeh.models import InlineStyleSheet
from panel.models import HTML
from panel.viewable import Viewable

from nanscope.compat.stylesheets import HtmlPane, share_stylesheet
from support.patches import assert_still_needed

SHARED, OWN = "b { color: red }", "b { color: blue }"


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setattr(Viewable, "_preprocessing_hooks", [*Viewable._preprocessing_hooks])
    share_stylesheet("framed", SHARED)
    return pn.Column(css_classes=["framed"])


def shared_sheets(model):
    return [s for s in model.stylesheets if isinstance(s, InlineStyleSheet) and s.css == SHARED]


def test_one_sheet_reaches_all_of_a_frame_inside_another_layout_and_nothing_else(frame):
    frame.append(pn.Row(HtmlPane("nested", stylesheets=[OWN])))
    root = pn.Row(HtmlPane("outside"), frame).get_root(Document())
    frame.append(HtmlPane("later"))
    models = {model.text: model for model in root.select({"type": HTML})}
    (sheet,) = shared_sheets(models["nested"])
    assert shared_sheets(models["later"]) == [sheet]
    assert shared_sheets(models["outside"]) == []
    assert models["nested"].stylesheets[-2:] == [sheet, OWN]


def keeps_the_sheet(frame, pane):
    frame[:] = [pane]
    model = frame.get_root(Document()).children[0]
    assert shared_sheets(model)
    pane.object = "changed"
    assert model.text == "changed"
    return bool(shared_sheets(model))


def test_a_change_of_text_drops_the_sheet_unless_patched(frame):
    faulty = not keeps_the_sheet(frame, pn.pane.HTML("text"))
    assert_still_needed("stylesheets.HtmlPane", faulty=faulty, fixed_in="panel 1.11")
    assert keeps_the_sheet(frame, HtmlPane("text"))
