import re

import numpy as np

from support.browser import (
    expect,
    open_path,
    save_page,
    show_tab,
    shown_banner,
    upload,
    visible_text,
)
from support.models import save

LOG = "g (float[2] x) => (float[2] y) { [culprit] y = Log(x) }"
HOSTILE = ["<b>x</b>", "![](x)", "a{b}", "$$x^2$$", "<img src=x>", "red\x1b[31m"]
TABS = ["Tensors", "Trace", "Run", "Compare", "Init", "Lessons"]


def with_nan(shape=(4, 4)):
    array = np.ones(shape, np.float32)
    array.flat[-1] = np.nan
    return array


def background(page):
    return page.evaluate("getComputedStyle(document.documentElement).backgroundColor")


def test_it_opens_on_the_traced_example_and_no_tab_is_blank(visit):
    page = visit()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Trace")
    expect(visible_text(page, "transformer_fp16.onnx")).to_be_visible()
    expect(shown_banner(page)).to_have_attribute("data-verdict", re.compile("suspect|non_finite"))
    assert page.get_by_role("tab").all_inner_texts() == TABS
    for name in TABS:
        show_tab(page, name)
        expect(page).to_have_url(re.compile(f"tab={name.lower()}|lesson="))
        expect(page.locator("canvas, .ns-question").filter(visible=True).first).to_be_visible()
        expect(visible_text(page, "Save page")).to_be_visible()


def test_the_address_chooses_tab_lesson_and_theme(visit):
    page = visit("lesson=4&theme=dark")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Lessons")
    assert background(page) == "rgb(15, 18, 23)"
    page.get_by_role("button", name="Switch between light and dark").click()
    assert background(page) == "rgb(244, 245, 248)"


def test_files_open_by_path_by_drop_and_from_the_examples(visit, served):
    page = visit("tab=tensors&lesson=nonsense")
    np.savez(served / "typed.npz", by_path=with_nan())
    open_path(page, served / "typed.npz")
    expect(visible_text(page, "by_path")).to_be_visible()

    open_path(page, served / "absent.npz")
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text("there is no file")

    np.savez(served / "dropped.npz", by_drop=with_nan())
    page.evaluate(
        """bytes => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.npz"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        list((served / "dropped.npz").read_bytes()),
    )
    expect(visible_text(page, "by_drop")).to_be_visible()

    page.locator(".ns-header select").select_option(label="Checkpoint with NaN and Inf")
    expect(visible_text(page, "checkpoint.npz")).to_be_visible()


def test_an_upload_larger_than_a_websocket_message_arrives_whole(visit, tmp_path):
    np.save(tmp_path / "large.npy", with_nan((2500, 2400)))
    page = visit("tab=tensors")
    upload(page, tmp_path / "large.npy")
    expect(visible_text(page, "[2499, 2399]")).to_be_visible()


def test_a_model_uploaded_with_an_archive_is_traced_on_it(visit, tmp_path):
    np.savez(tmp_path / "silence.npz", x=np.array([0, 1], np.float32))
    page = visit("tab=tensors")
    upload(page, save(LOG, tmp_path / "log.onnx"), tmp_path / "silence.npz")
    expect(visible_text(page, "culprit")).to_be_visible()
    expect(visible_text(page, "silence.npz")).to_be_visible()
    for name in ("Run", "Compare", "Tensors", "Trace"):
        show_tab(page, name)
        expect(visible_text(page, "log.onnx")).to_be_visible()
        assert page.get_by_text("upload-").count() == 0
    expect(shown_banner(page)).to_have_attribute("data-verdict", "non_finite")


def test_hostile_names_stay_text_on_the_page_and_in_the_saved_page(visit, browse, served):
    source = served / "<b>file<i>.npz"
    np.savez(source, **{name: with_nan() for name in HOSTILE})
    shown = [name.replace("\x1b", "\\x1b") for name in HOSTILE]
    page = visit("tab=tensors")
    open_path(page, source)
    for name in shown:
        row = page.locator(".ns-pick tbody tr").filter(has_text=name)
        row.click()
        expect(row).to_have_attribute("aria-selected", "true")
    saved = browse(save_page(page, served / "saved.html").as_uri(), offline=True)
    expect(saved.locator("canvas").first).to_be_visible()
    for each in (page, saved):
        for name in [*shown, source.name]:
            expect(visible_text(each, name)).to_be_visible()
        assert each.locator("b:text-is('x'), b:has-text('file'), img[src=x]").count() == 0


def test_a_table_searches_and_sorts_without_losing_which_row_is_which(visit, served):
    np.savez(served / "many.npz", **{f"layer{n}": np.ones(n + 1) for n in range(400)})
    page = visit("tab=tensors")
    open_path(page, served / "many.npz")
    rows = page.locator(".ns-pick tbody tr").filter(visible=True)
    expect(rows.first).to_contain_text("layer")
    page.get_by_role("searchbox").fill("layer39")
    expect(rows).to_have_count(11)
    for _ in range(2):
        page.locator(".ns-pick th").first.click()
    expect(rows.first).to_contain_text("layer399")
    rows.first.click()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".ns-name, .ns-title").get_by_text("layer398").first).to_be_visible()

    np.savez(served / "other.npz", first=np.ones(2), second=np.ones(2))
    open_path(page, served / "other.npz")
    expect(rows).to_have_count(2)
    expect(page.get_by_role("searchbox")).to_have_value("")


CLICK_AS_IT_OPENS = """(box) => {
  const tabs = [...Bokeh.index.all_views()]
    .flatMap((view) => [...view.shadow_el?.querySelectorAll("[role=tab]") ?? []]);
  box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  tabs.find((tab) => tab.textContent === "Lessons").click();
}"""


def test_a_click_on_a_tab_while_a_model_opens_leaves_the_bar_on_what_is_shown(visit, served):
    page = visit("tab=tensors")
    expect(shown_banner(page)).to_be_visible()
    box = page.get_by_placeholder("Path to a model or tensor file")
    box.fill(str(save(LOG, served / "log.onnx")))
    box.evaluate(CLICK_AS_IT_OPENS)  # both are sent before either is answered
    expect(box).to_have_value("")
    expect(page.locator(".ns-question")).to_be_visible()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Lessons")


CHANGE_BEFORE_DRAWING = """async ([type, given, change]) => {
  const model = new Bokeh.Models[type]({ ...given, css_classes: ["early"] });
  const view = await Bokeh.require("@bokehjs/core/build_views").build_view(model);
  model.setv(change);
  view.build(document.body);
}"""


def test_a_widget_may_change_before_it_is_drawn(visit):
    page = visit("tab=tensors")
    expect(shown_banner(page)).to_be_visible()
    for kind, given, change in [
        ("Button", {}, {"label": "changed", "disabled": True}),
        ("RadioButtonGroup", {"labels": ["a"]}, {"labels": ["changed"], "disabled": True}),
        ("Slider", {"start": 0, "end": 9, "value": 1}, {"title": "changed", "value": 2}),
        ("Select", {}, {"options": ["changed"], "disabled": True}),
        ("Checkbox", {}, {"label": "changed", "active": True}),
        ("panel.models.markup.HTML", {}, {"text": "changed"}),
    ]:
        page.evaluate(CHANGE_BEFORE_DRAWING, [kind, given, change])
        expect(page.locator("body > .early").last.get_by_text("changed")).to_be_attached()
