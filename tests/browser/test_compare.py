import numpy as np
import onnx

from support.browser import chosen_card, expect, save_page, shown_banner, unfold
from support.layers import batch, damaged, dense

SELECT_FIRST_POINT = """() => {
    const sources = [...Bokeh.documents[0].all_models].filter(model => model.data?.level)
    sources.at(-1).selected.indices = [0]
}"""


def choose(page, what, path):
    field = page.get_by_placeholder(f"Path to {what}", exact=len(what) == 1).filter(visible=True)
    field.fill(str(path))
    field.press("Enter")


def test_from_two_models_through_the_suspect_to_its_heatmaps(visit, served, tmp_path):
    broken = damaged("w2")
    broken["w2"][3, 3] = np.nan
    onnx.save(dense(), served / "a.onnx")
    onnx.save(dense(broken), served / "b.onnx")
    np.savez(served / "x.npz", **batch())
    page = visit("tab=compare")
    expect(shown_banner(page)).to_contain_text("the main suspect is")

    unfold(page)
    choose(page, "A", served / "a.onnx")
    expect(page.get_by_text("Nothing to compare yet")).to_be_visible()
    expect(page.locator(".ns-banner").filter(visible=True)).to_have_count(0)
    choose(page, "inputs (.npz)", served / "x.npz")
    choose(page, "B", served / "b.onnx")
    expect(shown_banner(page)).to_contain_text("the main suspect is second")

    page.locator(".ns-fold").click()
    chosen = chosen_card(page)
    expect(chosen).to_contain_text("✕ 16 NaN")
    chosen.get_by_role("button", name="A", exact=True).click()
    expect(chosen).to_contain_text("all finite")
    page.mouse.move(2, 300)
    page.mouse.wheel(0, 3000)

    def pane(title):
        return page.locator(".ns-card", has=page.get_by_role("heading", name=title, exact=True))

    expect(pane("A").get_by_text("all finite")).to_be_visible()
    expect(pane("B").get_by_text("✕ 16 NaN").first).to_be_visible()
    expect(pane("|B − A|").locator("canvas").filter(visible=True).first).to_be_visible()
    page.locator(".ns-pick tbody tr", has_text="w2").filter(visible=True).click()
    expect(chosen.locator(".ns-tensors [aria-pressed=true]")).to_contain_text("w2")
    chosen.get_by_role("button", name="B", exact=True).click()
    expect(chosen).to_contain_text("✕ 1 NaN")
    page.evaluate(SELECT_FIRST_POINT)
    expect(chosen.locator(".ns-tensors [aria-pressed=true]")).to_contain_text("h1float32 [16, 8]")
    assert "second" in save_page(page, tmp_path / "diff.html").read_text()


def test_two_uploads_of_one_name_are_two_models(visit, tmp_path):
    page = visit("tab=compare")
    expect(shown_banner(page)).to_contain_text("the main suspect is")
    unfold(page)
    for side, model in (("A", dense()), ("B", dense(damaged("w2")))):
        (folder := tmp_path / side).mkdir()
        data = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
        onnx.save(model, folder / "model.onnx", **data)
        line = page.locator(".ns-line", has=page.get_by_placeholder(f"Path to {side}", exact=True))
        line.locator("input[type=file]").set_input_files(sorted(folder.iterdir()))
        if side == "A":
            expect(page.get_by_text("Nothing to compare yet")).to_be_visible()
    expect(shown_banner(page)).to_contain_text("the main suspect is second")
