import numpy as np

from support.browser import chosen_card, expect, open_path, show_tab, shown_banner, visible_text
from support.models import save

TWO_ORIGINS = """g (float[3,4] x) => (float[3,4] y) <float[4] mask = {0, 0, 0, -inf}> {
    [zero] zeros = Sub(x, x)
    ["<b>ratio</b>"] ratio = Div(zeros, zeros)
    [scores] scores = Add(x, mask)
    [weights] weights = Softmax(scores)
    [mix] y = Mul(weights, ratio)
}"""


def test_from_a_model_through_its_origin_to_a_heatmap(visit, served):
    page = visit("tab=trace")
    expect(shown_banner(page)).to_contain_text("/final_norm/Pow overflows float16")
    open_path(page, save(TWO_ORIGINS, served / "m.onnx"))
    expect(shown_banner(page)).to_contain_text("<b>ratio</b> divides zero by zero")
    expect(visible_text(page, "0 ÷ 0 is NaN")).to_be_visible()
    output = chosen_card(page)
    expect(output).to_contain_text("12 NaN")
    expect(output.locator("canvas").first).to_be_visible()

    page.get_by_role("button", name="zero", exact=True).click()
    expect(output).to_contain_text("zeros")
    expect(output).to_contain_text("all finite")

    page.locator("tbody tr", has_text="ratio").filter(visible=True).click()
    expect(output).to_contain_text("12 NaN")

    page.get_by_text("Show 1 harmless origin").click()
    page.locator("tbody tr", has_text="mask").filter(visible=True).click()
    expect(visible_text(page, "weights makes it harmless")).to_be_visible()


# Where on the page the first plot of points draws its last one.
LAST_POINT = """() => {
  for (const view of Bokeh.index.all_views()) {
    const data = view.model.renderers?.find?.((r) => r.data_source?.data.note)?.data_source.data;
    if (data?.title.at(-1) !== "mix" || !view.frame?.bbox.width) continue;
    const { left, top } = view.el.getBoundingClientRect(), { x_scale, y_scale } = view.frame;
    const x = data.order.at(-1), y = data.level.at(-1);
    return [left + x_scale.compute(x), top + y_scale.compute(y)];
  }
}"""


CHART = """() => {
  const plot = [...Bokeh.documents[0].all_models].find(
    (model) => model.below?.[0]?.axis_label?.startsWith?.("tensors"));
  const tick = plot && Math.max(...plot.left[0].ticker.ticks);
  return plot && { id: plot.id, x: plot.x_range.end, y: plot.y_range.end, tick };
}"""


def test_a_tap_on_the_plot_chooses_that_node(visit, served):
    page = visit("tab=trace")
    expect(chosen_card(page)).to_contain_text("6 +Inf")
    page.mouse.wheel(0, 2000)
    figure = page.wait_for_function(CHART).json_value()
    open_path(page, save(TWO_ORIGINS, served / "m.onnx"))
    output = chosen_card(page)
    expect(output).to_contain_text("12 NaN")
    expect(output.locator("canvas").first).to_be_visible()
    page.mouse.wheel(0, 2000)
    page.wait_for_function(LAST_POINT)
    page.get_by_role("heading", name="Largest magnitude").evaluate("e => e.scrollIntoView()")
    page.mouse.click(*page.wait_for_function(LAST_POINT).json_value())
    expect(output.locator("[aria-pressed=true] code")).to_have_text("y")
    redrawn = page.evaluate(CHART)
    assert redrawn["id"] == figure["id"]
    assert redrawn["x"] < 10 < 40 < figure["x"]
    assert figure["y"] < 10 < 38 < redrawn["tick"] + 10 < redrawn["y"] + 10


def test_the_precision_switch_forecasts_an_overflow(visit, served):
    text = "g (float[2] x) => (float[2] y) <float[2] w = {1e3, 1e3}> { [square] s = Mul(w, w)\n"
    model = save(text + "y = Add(s, x) }", served / "m.onnx")
    page = visit("tab=trace")
    open_path(page, model)
    expect(shown_banner(page)).to_have_attribute("data-verdict", "clean")
    page.get_by_role("button", name="As float16").click()
    expect(shown_banner(page)).to_contain_text("square overflows float16")
    page.mouse.wheel(0, 2000)
    expect(visible_text(page, f"{np.finfo(np.float16).max.item() / 1e6:.4g}×")).to_be_visible()


def test_cancel_stops_an_endless_loop_and_the_page_carries_on(visit, served):
    endless = """g (float x) => (float y) <bool yes = {1}> {
        y = Loop("", yes, x) <body = b (int64 i, bool go, float s) => (bool on, float t) {
            on = Identity(go) \n t = Neg(s)
        }>
    }"""
    page = visit("tab=trace")
    expect(shown_banner(page)).to_have_attribute("data-verdict", "suspect")
    open_path(page, save(endless, served / "endless.onnx"))
    expect(visible_text(page, "strict run")).to_be_visible()
    page.get_by_role("button", name="Cancel").filter(visible=True).click()
    expect(visible_text(page, "Cancelled.")).to_be_visible()
    open_path(page, save(TWO_ORIGINS, served / "m.onnx"))
    expect(shown_banner(page)).to_have_attribute("data-verdict", "non_finite")


def test_the_plot_is_drawn_though_a_warm_worker_answers_while_the_tab_is_being_built(visit):
    page = visit("tab=compare")
    expect(visible_text(page, "Each cell is one value")).to_be_visible()
    show_tab(page, "Trace")
    expect(chosen_card(page).locator("canvas").first).to_be_visible()
    page.mouse.wheel(0, 2000)
    plot = page.locator(".ns-card", has=page.get_by_role("heading", name="Largest magnitude of"))
    expect(plot.locator("canvas").first).to_be_visible()
