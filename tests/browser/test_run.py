import numpy as np

from support.browser import (
    chosen_card,
    expect,
    open_path,
    save_page,
    show_tab,
    shown_banner,
    unfold,
)
from support.models import save

POOL = """g (float[batch, 4] x, float[batch, 4] mask) => (float[batch, 1] "<b>level</b>")
    <int64[1] axes = {1}> {
    m = Mul(x, mask)  l = Log(m)  ["a{b}"] "<b>level</b>" = ReduceMax(l, axes)}"""
FIRST_POINT = """() => {
    const plot = [...Bokeh.index.all_views()].find(
        (view) => view.model.below?.[0]?.axis_label?.startsWith?.("nodes"));
    const {order, level} = plot.model.renderers.at(-1).data_source.data;
    const {left, top} = plot.el.getBoundingClientRect();
    const {x_scale, y_scale} = plot.frame;
    return [left + x_scale.compute(order[0]), top + y_scale.compute(level[0])];
}"""


def fill(field, text):
    field = field.filter(visible=True)
    field.fill(str(text))
    field.press("Enter")


def test_from_a_model_through_its_shapes_to_a_divergent_nodes_heatmap(visit, served, tmp_path):
    x = np.array([[1, 2, 3, 4], [1, -2, 3, 4]], np.float32)
    np.savez(served / "good.npz", x=abs(x), mask=np.ones_like(x))
    np.savez(served / "short.npz", x=x, mask=np.ones_like(x)[:1])
    np.savez(served / "negative.npz", x=x, mask=np.ones_like(x))
    page = visit("tab=run")
    expect(shown_banner(page)).to_contain_text("computes float16 in float32")
    open_path(page, save(POOL, served / "pool.onnx"))
    expect(page.get_by_role("tab", name="Trace")).to_have_attribute("aria-selected", "true")
    show_tab(page, "Run")
    expect(shown_banner(page)).to_contain_text("generated inputs: x, mask")

    def visible(text):
        return page.get_by_text(text).filter(visible=True).first

    unfold(page)
    inputs = page.get_by_placeholder("Path to inputs")
    fill(inputs, served / "good.npz")
    expect(shown_banner(page)).to_have_attribute("data-verdict", "agrees")
    expect(chosen_card(page)).to_contain_text("<b>level</b>float32 [2, 1]")
    page.mouse.wheel(0, 3000)
    fill(page.get_by_label("Expected input shape"), "batch, 5")
    expect(visible("axis 1: 4 ≠ 5")).to_be_visible()

    fill(inputs, served / "short.npz")
    expect(visible("axis 0 ('batch') is 1, but 'x' made it 2")).to_be_visible()
    expect(page.locator(".ns-banner").filter(visible=True)).to_have_count(0)

    fill(inputs, served / "negative.npz")
    expect(shown_banner(page)).to_contain_text("part at a{b} (ReduceMax)")
    chosen = chosen_card(page)
    expect(chosen.get_by_text("✕ 1 NaN").first).to_be_visible()
    expect(chosen.locator("canvas").filter(visible=True).first).to_be_visible()
    page.mouse.wheel(0, 500)
    plot = page.locator(".ns-card", has=page.get_by_role("heading", name="Error by node"))
    expect(plot.locator("canvas").first).to_be_visible()
    plot.evaluate("e => e.scrollIntoView()")
    page.mouse.click(*page.evaluate(FIRST_POINT))
    expect(chosen.get_by_text("m Mul")).to_be_visible()
    assert "a{b}" in save_page(page, tmp_path / "run.html").read_text()


def test_expected_outputs_are_a_third_party_and_obey_the_access_policy(visit, served, tmp_path):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.savez(served / "x.npz", x=x)
    for folder in (served, tmp_path):
        np.save(folder / "torch.npy", np.where(x == 5, 5, -x))
    page = visit("tab=run")
    open_path(page, save("g (float[3, 4] x) => (float[3, 4] y) {y = Neg(x)}", served / "neg.onnx"))
    expect(page.get_by_role("tab", name="Trace")).to_have_attribute("aria-selected", "true")
    show_tab(page, "Run")
    unfold(page)
    fill(page.get_by_placeholder("Path to inputs"), served / "x.npz")
    expect(shown_banner(page)).not_to_contain_text("generated")
    field = page.get_by_placeholder("Path to expected outputs")
    fill(field, tmp_path / "torch.npy")
    expect(page.locator(".ns-notice", has_text="Expected outputs:")).to_contain_text(
        "outside the files that this server may open"
    )
    fill(field, served / "torch.npy")
    expect(shown_banner(page)).to_contain_text("the export is at fault")
    expect(page.get_by_text("-5 against 5 at [1, 1]").first).to_be_visible()
    page.get_by_role("button", name="Forget them").click()
    expect(shown_banner(page)).to_have_attribute("data-verdict", "agrees")
