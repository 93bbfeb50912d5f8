import numpy as np
from safetensors.numpy import load_file, save_file

from support.browser import expect, open_path, save_page, shown_banner
from support.heatmaps import heatmap_when, hover_over, point_of

ROW, COLUMN = 1234, 2047
TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def open_checkpoint(visit, served, tensors):
    save_file(tensors, served / "model.safetensors")
    page = visit("tab=tensors")
    open_path(page, served / "model.safetensors")
    expect(page.get_by_text("in model.safetensors")).to_be_visible()
    return page


def test_zooming_to_a_planted_nan_and_reading_its_coordinates(visit, served):
    weight = np.full((2000, 3000), 0.5, np.float32)
    weight[ROW, COLUMN], weight[ROW, COLUMN + 1] = np.nan, 0.1
    page = open_checkpoint(visit, served, {"h.0.w": weight[:9].copy(), "h.1.w": weight})
    expect(shown_banner(page)).to_contain_text("1 NaN in 1 of 2 tensors")
    heatmap = heatmap_when(page, "map.rings.length == 1")
    np.testing.assert_allclose(heatmap["rings"][0], (ROW, COLUMN), atol=8)
    expect(hover_over(page, *heatmap["rings"][0])).to_contain_text("1 NaN in")

    # As a user would: turn the wheel over the ring.
    while (height := heatmap["y"][0] - heatmap["y"][1]) > 12:
        page.mouse.move(*point_of(heatmap, ROW, COLUMN))
        page.mouse.wheel(0, -1200)
        heatmap_when(page, f"map.rows < {height} * 0.8")
        page.evaluate(TWO_FRAMES)  # a new picture's labels move the frame
        heatmap = heatmap_when(page)
    heatmap_when(page, "map.labels.some((label) => label.includes('✕'))")
    # The mouse has not moved since the last turn of the wheel.
    expect(page.locator(".ns-hover").filter(visible=True)).to_contain_text(f"[{ROW}, {COLUMN}] NaN")
    expect(hover_over(page, ROW + 1, COLUMN)).to_contain_text("0 in this row, 1 in this column")
    expect(hover_over(page, ROW, COLUMN)).to_contain_text(f"[{ROW}, {COLUMN}] NaN")
    expect(hover_over(page, ROW, COLUMN + 1)).to_contain_text(f"[{ROW}, {COLUMN + 1}] 0.1")
    assert heatmap_when(page)["edges"] == [0, 1, 0, 1]  # the counts still stand on the frame

    page.get_by_role("button", name="Value", exact=True).click()
    heatmap_when(page, "map.scale.includes('0.3')")  # halfway from 0.1 to 0.5
    page.get_by_role("button", name="Whole tensor").click()
    heatmap_when(page, "map.rings.length == 1 && map.x[1] == 2999.5")

    overview = page.locator(".ns-card", has_text="Layer by layer").locator(".bk-Figure").last
    overview.click(position={"x": 150, "y": 90})  # the first layer's bar
    expect(page.get_by_role("heading", name="h.0.w")).to_be_visible()


def test_the_heatmap_gets_the_width_of_a_narrow_page(visit, served):
    page = open_checkpoint(visit, served, {name: np.ones((9, 9), np.float32) for name in "ab"})
    heatmap_when(page, "map.frame[0] > 500")  # beside the table
    page.set_viewport_size({"width": 1280, "height": 720})
    heatmap_when(page, "map.frame[1] + map.frame[3] < 660 && map.frame[3] > 300")
    page.set_viewport_size({"width": 950, "height": 900})
    heatmap_when(page, "map.frame[0] < 200 && map.frame[2] > 600")


def test_stepping_through_a_tensor_of_rank_four_with_an_awkward_name(visit, served, browse):
    name = "<b>x</b> ![](x) a{b} $$y$$ \x1b[31m.0.w"
    x = np.zeros((2, 3, 200, 300), np.float16)
    x[0, 2, 150, 7], x[1, 0, 3, 299] = -np.inf, np.nan
    page = open_checkpoint(visit, served, {name: x, "other": np.ones(3, np.float32)})
    expect(page.get_by_role("heading", name="<b>x</b> ![](x) a{b} $$y$$ \\x1b[31m")).to_be_visible()
    for place, label in (((0, 2, 150, 7), "−Inf"), ((1, 0, 3, 299), "NaN")):
        page.get_by_role("button", name="Next bad value").click()
        heatmap_when(page, f"map.labels.some((label) => label.includes('{label}'))")
        expect(hover_over(page, *place[2:])).to_contain_text(f"{list(place)} {label}")

    with page.expect_download() as download:
        page.get_by_role("button", name="Replace and download").click()
    repaired = load_file(download.value.path())[name]
    assert (repaired[0, 2, 150, 7], repaired[1, 0, 3, 299]) == (-1e4, 0)
    expect(page.get_by_role("button", name="Replace and save")).to_have_count(0)
    assert [file.name for file in served.iterdir()] == ["model.safetensors"]

    saved = browse(save_page(page, served / "scan.html").as_uri(), offline=True)
    heatmap_when(saved, "map.rings.length == 2")
    assert saved.locator("img[src=x]").count() == page.locator("img[src=x]").count() == 0


def test_the_hover_of_a_text_table_names_the_row_and_the_column(visit, served):
    (served / "runs.csv").write_text(
        "run,loss,<i>acc</i> @x $y\nbase,1.5,0.5\n<b>wide</b>,2.5,nan\n"
    )
    page = visit("tab=tensors")
    open_path(page, served / "runs.csv")
    heatmap_when(page, "map.rows == 2")
    expect(hover_over(page, 1, 1)).to_contain_text("<b>wide</b> · <i>acc</i> @x $y [1, 1] NaN")
    assert heatmap_when(page)["ticks"][0] == "base"
    np.save(served / "plain.npy", np.eye(3))
    open_path(page, served / "plain.npy")
    heatmap_when(page, "map.rows == 3 && map.ticks.join() == '0,1'")


def test_twenty_thousand_tensors_and_one_that_is_all_nan(visit, served):
    tensors = {f"h.{i}.w": np.full(4, i, np.float32) for i in range(20_000)}
    tensors["h.7.w"] = np.full((1500, 1500), np.nan, np.float32)
    page = open_checkpoint(visit, served, tensors)
    expect(page.get_by_text("every value")).to_be_visible()
    expect(hover_over(page, 700, 700)).to_contain_text("NaN in")
    page.get_by_role("searchbox").filter(visible=True).fill("h.12345.")
    page.locator("tbody tr").filter(visible=True, has_text="h.12345.w").click()
    heatmap_when(page, "map.labels.join() == '12345,12345,12345,12345'")


def test_a_smaller_array_saved_over_an_open_one_is_offered_again(visit, served):
    weight = np.ones((2000, 2000), np.float32)
    weight[-1, -1] = np.nan
    np.save(served / "live.npy", weight)
    page = visit("tab=tensors")
    open_path(page, served / "live.npy")
    expect(shown_banner(page)).to_contain_text("1 NaN in 1 of 1")
    heatmap_when(page, "map.rings.length == 1")
    np.save(served / "live.npy", np.array([1, np.inf]))
    page.get_by_role("button", name="Next bad value").click()
    expect(page.get_by_text("live.npy changed after it was opened")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Open it again").click()
    expect(shown_banner(page)).to_contain_text("1 +Inf in 1 of 1")
