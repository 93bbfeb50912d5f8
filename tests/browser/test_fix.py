import re

import onnx

from support.browser import expect, open_path, show_tab
from support.mixed import distance, norm_inputs, norm_model, plainly, stepped

RECORD_LABELS = """button => {
    window.labels = [];
    new MutationObserver(() => labels.push(button.textContent)).observe(button, {childList: true});
}"""


def test_a_model_is_fixed_and_downloaded_from_the_compare_tab(visit, served, tmp_path):
    model = norm_model()
    model.doc_string = "x" * 3_000_000  # so that the download comes in several parts
    onnx.save(model, served / "norm.onnx")
    page = visit("tab=tensors")
    open_path(page, served / "norm.onnx")
    expect(page.get_by_role("tab", name="Trace")).to_have_attribute("aria-selected", "true")
    show_tab(page, "Compare")
    expect(page.get_by_text("Nothing to compare yet")).to_be_visible()
    page.get_by_label("Margin").fill("500")
    page.get_by_label("Margin").press("Tab")
    page.get_by_role("button", name="Fix", exact=True).click()
    expect(page.locator(".ns-banner[data-verdict=verified]")).to_contain_text("generated inputs")
    expect(page.locator("tbody tr", has_text="Pow").filter(visible=True)).to_contain_text(
        "a square needs 500²"
    )
    expect(page.get_by_text("Nothing to compare yet")).to_be_hidden()
    expect(page.get_by_role("button", name="Save").filter(visible=True)).to_have_text(
        ["Save fix report"]
    )
    assert "--" not in page.locator(".ns-banner[data-verdict=verified]").inner_text()
    button = page.get_by_role("button", name="Download model")
    button.evaluate(RECORD_LABELS)
    with page.expect_download() as download:
        button.click()
    assert any(re.fullmatch(r"Downloading… \d+%", label) for label in page.evaluate("labels"))
    assert download.value.suggested_filename == "norm_mixed.onnx"
    download.value.save_as(tmp_path / "mixed.onnx")
    outputs, dtypes = stepped(tmp_path / "mixed.onnx", norm_inputs())
    assert distance(outputs["y"], plainly(norm_model(), norm_inputs())) < 0.01
    assert dtypes["square"] == "float32"
    assert list(served.iterdir()) == [served / "norm.onnx"]
