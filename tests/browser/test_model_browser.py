"""The model browser, and the first screen of the tabs that have it."""

import numpy as np
import pytest

from support.browser import (
    chosen_card,
    expect,
    find_node,
    open_path,
    save_page,
    show_tab,
    shown_banner,
)
from support.models import save

SMALL_SCREEN = {"width": 1280, "height": 720}
LAYERS, PARTS, LENGTH = 32, ("attn", "mlp"), 50
# Both requests leave in one turn of the page's script, so the second meets the first on its way.
OPEN_AND_UPLOAD = """(box, [path, bytes]) => {
    box.value = path;
    box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
    const chooser = box.parentNode.querySelector("input[type=file]"), files = new DataTransfer();
    files.items.add(new File([new Uint8Array(bytes)], "uploaded.onnx"));
    chooser.files = files.files;
    chooser.dispatchEvent(new Event("change"));
}"""


def deep_model(path):
    """3,200 nodes that negate, but for one square root in layer 20."""
    names = [
        f"/net/layers.{i}/{part}/op_{n}"
        for i in range(LAYERS)
        for part in PARTS
        for n in range(LENGTH)
    ]
    operators = ["Sqrt" if name == "/net/layers.20/mlp/op_7" else "Neg" for name in names]
    lines = (
        f'["{name}"] t{i + 1} = {op}(t{i})'
        for i, (name, op) in enumerate(zip(names, operators, strict=True))
    )
    return save(f"g (float[6, 8] t0) => (float[6, 8] t{len(names)}) {{ {' '.join(lines)} }}", path)


def expect_first_screen(page):
    card = chosen_card(page)
    heatmap = card.locator(".bk-Figure").filter(visible=True)
    for part in (shown_banner(page), card.locator(".ns-chosen"), heatmap):
        expect(part).to_be_in_viewport(ratio=0.99)


def test_a_node_of_a_large_model_is_found_by_typing_and_its_heatmap_is_in_view(
    visit, served, browse
):
    page = visit("tab=trace", viewport=SMALL_SCREEN)
    open_path(page, deep_model(served / "deep.onnx"))
    expect(shown_banner(page)).to_contain_text("/net/layers.20/mlp/op_7")
    marked = page.locator(".ns-box[aria-current=true]")
    expect(marked).to_have_attribute("data-state", "origin")
    expect(marked).to_be_in_viewport(ratio=0.99)
    assert page.locator(".ns-box").count() < 100

    def group(name):
        return page.get_by_role("button", name=name, exact=True).and_(page.locator(".ns-box"))

    for name, state in (
        ("layers.19", "clean"),
        ("layers.20", "origin"),
        ("layers.21", "non-finite"),
    ):
        expect(group(name)).to_have_attribute("data-state", state)

    find_node(page, "layers.3/attn/op_41")
    expect(marked).to_have_attribute("aria-label", "/net/layers.3/attn/op_41")
    expect(marked).to_be_in_viewport(ratio=0.99)
    expect(chosen_card(page)).to_contain_text("t342float32 [6, 8]")
    expect(chosen_card(page)).to_contain_text("all finite")
    expect_first_screen(page)

    before = marked.bounding_box()
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 25, before["y"] + 55, steps=3)
    page.mouse.up()
    assert marked.bounding_box()["y"] == pytest.approx(before["y"] + 50, abs=1)
    page.mouse.wheel(0, 300)
    page.wait_for_function(
        "([box, width]) => box.getBoundingClientRect().width < width",
        arg=[marked.element_handle(), before["width"] * 0.8],
    )

    saved = browse(save_page(page, served / "deep.html").as_uri())
    for drawing in saved.locator(".ns-scrolled").all():
        drawing.scroll_into_view_if_needed()
        expect(drawing.locator("[aria-current=true]")).to_be_in_viewport()
    expect(saved.locator(".ns-scrolled")).to_have_count(2)


def test_groups_open_and_close_in_place_and_the_search_lists_its_matches(visit):
    page = visit("tab=trace", viewport=SMALL_SCREEN)
    group = page.locator('.ns-box[aria-label="mlp"]')
    expect(group).to_have_attribute("aria-expanded", "false")
    top = group.bounding_box()["y"]
    group.click()
    page.get_by_role("button", name="/mlp/Relu").click()
    expect(chosen_card(page)).to_contain_text("/mlp/Relu")
    assert group.bounding_box()["y"] == pytest.approx(top, abs=2)
    group.click()
    expect(page.locator('.ns-box[aria-label="/mlp/Relu"]')).to_have_count(0)

    search = page.get_by_placeholder("Find a node or tensor")
    search.fill("sqrt")
    expect(page.locator(".ns-matches [role=option]")).to_have_count(3)
    search.press("ArrowDown")
    search.press("Enter")
    expect(chosen_card(page)).to_contain_text("/attn_norm/Sqrt")
    find_node(page, "no such node")
    expect(page.locator(".ns-matches")).to_have_text("Nothing matches.")
    page.get_by_role("button", name="Trace again").click()
    expect(search).to_have_value("")


def test_each_tab_has_its_verdict_its_choice_and_the_heatmap_on_one_screen(visit):
    page = visit("tab=trace", viewport=SMALL_SCREEN)
    for tab in ("Trace", "Run", "Compare"):
        show_tab(page, tab)
        expect_first_screen(page)
        find_node(page, "/attn/Softmax")
        expect(chosen_card(page)).to_contain_text("/attn/Softmax_output")
        expect_first_screen(page)


def test_an_upload_during_an_open_is_not_lost(visit, served):
    text = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    content = np.fromfile(save(text, served / "typed.onnx"), np.uint8).tolist()
    page = visit("tab=trace")
    box = page.get_by_placeholder("Path to a model or tensor file")
    box.evaluate(OPEN_AND_UPLOAD, [str(served / "typed.onnx"), content])
    expect(page.locator(".ns-subject")).to_have_text("uploaded.onnx")
