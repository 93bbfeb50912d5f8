"""Each patch of what runs in the browser, on a plain page: first without it, and then with it."""

import pytest
from bokeh.embed import file_html
from bokeh.models import Button, Checkbox, Column, Div, HoverTool
from bokeh.plotting import figure
from bokeh.resources import INLINE

from nanscope.compat.bokehjs import PAGE_PATCHES, renew_hover
from support.browser import expect, panel_serve
from support.patches import assert_still_needed

HELPERS = """
const rootView = () => Bokeh.index.roots[0];
const named = (name) => Bokeh.documents[0].get_model_by_name(name);
const settled = async () => {
  for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame);
  await rootView().ready;
};"""


@pytest.fixture
def show(browse, tmp_path):
    """Opens a page of nothing but Bokeh and this model, and calls a function of bokehjs.js."""

    def open_page(model, patch=""):
        path = tmp_path / f"{model.id}.html"
        path.write_text(file_html(model, INLINE), encoding="utf-8")
        page = browse(path.as_uri())
        page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
        page.add_script_tag(content=f"{HELPERS}\n{PAGE_PATCHES}\n{patch}")
        page.evaluate("settled()")
        return page

    return open_page


COUNT_LAYOUTS = """async () => {
  const root = rootView(), update = root.update_layout.bind(root);
  let layouts = 0;
  root.update_layout = () => { layouts++; update(); };
  for (const child of root.model.children) child.width = 123;
  await settled();
  return layouts;
}"""


def test_ten_changes_lay_the_page_out_once(show):
    def layouts(patch=""):
        page = show(Column(children=[Div(text="text") for _ in range(10)]), patch)
        return page.evaluate(COUNT_LAYOUTS)

    assert_still_needed("layOutOnce in bokehjs.js", faulty=layouts() >= 10)
    assert layouts("layOutOnce(rootView())") == 1


CHANGE_BEFORE_DRAWING = """async () => {
  const model = new Bokeh.Models.Button();
  const view = await Bokeh.require("@bokehjs/core/build_views").build_view(model);
  try {
    model.setv({ label: "changed", disabled: true });
  } catch (error) {
    return String(error);
  }
  view.build(document.body);
}"""


def test_a_widget_may_change_before_it_is_drawn(show):
    error = show(Button()).evaluate(CHANGE_BEFORE_DRAWING)
    assert_still_needed("guardUndrawnWidgets in bokehjs.js", faulty=error is not None)
    page = show(Button(), "guardUndrawnWidgets()")
    assert page.evaluate(CHANGE_BEFORE_DRAWING) is None
    expect(page.get_by_role("button", name="changed")).to_be_disabled()


PAINT_THAT_REMAINS = """async () => {
  const { canvas } = rootView().canvas_view.primary;
  const corner = () => canvas.getContext("2d").getImageData(0, 20, 1, 1).data[3];
  const painted = corner();
  rootView().model.border_fill_alpha = 0;
  await settled();
  return [painted, corner()];
}"""


def test_a_transparent_plot_keeps_no_old_paint(show):
    def opacity_left(patch=""):
        plot = figure(width=200, height=200, border_fill_color="red", toolbar_location=None)
        plot.scatter([0], [0])
        painted, left = show(plot, patch).evaluate(PAINT_THAT_REMAINS)
        assert painted > 0
        return left

    faulty = opacity_left() > 0
    assert_still_needed("clearWholeCanvases in bokehjs.js", faulty=faulty, fixed_in="bokeh 3.10.1")
    assert opacity_left("clearWholeCanvases()") == 0


def test_a_click_on_its_label_ticks_a_checkbox(show):
    def is_ticked(patch=""):
        page = show(Column(children=[Checkbox()]), patch)
        page.evaluate("rootView().model.children = [new Bokeh.Models.Checkbox({label: 'words'})]")
        page.get_by_text("words").click()
        return page.get_by_role("checkbox").is_checked()

    assert_still_needed("makeLabelsClickable in bokehjs.js", faulty=not is_ticked())
    assert is_ticked("makeLabelsClickable()")


SHIFT_THE_FRAME_AND_CHANGE_THE_DATA = """async () => {
  rootView().model.min_border_left = 80;
  await settled();
  named("source").data = { ...named("source").data, word: ["new"] };
  await settled();
}"""


def test_a_tooltip_follows_the_data_after_the_frame_has_moved(show):
    def tooltip(*, patched):
        hover = HoverTool(tooltips='<p class="tip">@word</p>')
        plot = figure(width=300, height=300, x_range=(0, 1), y_range=(0, 1), tools=[hover])
        boxes = plot.rect("x", "x", 2, 2, source={"x": [0.5], "word": ["old"]})
        boxes.data_source.name = "source"
        if patched:
            renew_hover(plot, hover)
        page = show(plot)
        page.mouse.move(180, 150, steps=2)
        expect(page.locator(".tip")).to_have_text("old")
        page.evaluate(SHIFT_THE_FRAME_AND_CHANGE_THE_DATA)
        return page.locator(".tip")

    assert_still_needed("bokehjs.renew_hover", faulty=tooltip(patched=False).inner_text() == "old")
    expect(tooltip(patched=True)).to_have_text("new")


STYLED_LAYOUT = """
import panel as pn
sheets = ["b { color: rgb(255, 0, 0) }"]
own, bare = pn.pane.HTML("<b>own</b>", stylesheets=sheets), pn.pane.HTML("<b>bare</b>")
pn.Column(own, bare, stylesheets=sheets).servable()
"""


def test_unpatched_a_layouts_stylesheet_does_not_reach_its_components(browse, tmp_path):
    (script := tmp_path / "plain.py").write_text(STYLED_LAYOUT)
    with panel_serve(tmp_path, script=script) as server:
        page = browse(server.url)
        expect(page.get_by_text("own", exact=True)).to_have_css("color", "rgb(255, 0, 0)")
        colour = page.get_by_text("bare").evaluate("b => getComputedStyle(b).color")
    assert_still_needed("stylesheets.share_stylesheet", faulty=colour != "rgb(255, 0, 0)")
