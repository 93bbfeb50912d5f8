"""Opening a group in the model browser, against a zoom of the explorer, in one Chromium page.

Usage: python benchmarks/browser.py MODEL INPUTS

MODEL is SmolLM2 (`smol.onnx` from modern_models.py). Each time runs from the user's action until
the page holds the result. The zoom is that of explorer.py, on 16,384² values.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from pathlib import Path

import explorer
from dashboard import SCREEN, SIDE, cpu_once_idle
from measure import print_table
from playwright.sync_api import Page, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import chosen_card, find_chromium, find_node, launch, open_path, watched_page

LAYERS = (3, 9, 14, 21, 27)
# Clicks a box, and resolves once the next drawing has been painted.
_CLICK = """(box) => new Promise((resolve) => {
  const painted = () => requestAnimationFrame(() => setTimeout(resolve));
  new MutationObserver(painted).observe(box.closest("svg").parentNode, { childList: true });
  box.dispatchEvent(new MouseEvent("click", { bubbles: true }));
})"""


def toggle(page: Page, selector: str) -> float:
    box = page.locator(selector).first.element_handle()
    page.wait_for_timeout(500)
    start = time.perf_counter()
    box.evaluate(_CLICK)
    return time.perf_counter() - start


def opening_times(page: Page) -> list[float]:
    """Of the largest group, a layer's attention. Its layer is closed again afterwards."""
    times = []
    for number in LAYERS:
        layer = f'.ns-box[aria-label="layers.{number}"]'
        if page.locator(f"{layer}[aria-expanded=false]").count():
            toggle(page, layer)
        times.append(toggle(page, f'{layer} ~ g [aria-label="self_attn"]'))
        toggle(page, layer)
    return times


def main() -> None:
    model, inputs = (Path(name).absolute() for name in sys.argv[1:])
    with (
        tempfile.TemporaryDirectory() as scratch,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium()) as browser,
        launch(Path(scratch), model, "--inputs", inputs) as server,
        watched_page(browser, viewport=SCREEN) as (page, problems),
    ):
        page.goto(server.url)
        find_node(page, "layers.0/Add")
        chosen_card(page).get_by_text("layers.0/Add_output").first.wait_for()
        cpu_once_idle(server.process.pid)
        opening = statistics.median(opening_times(page))
        open_path(page, explorer.write_square(Path(scratch, "lone.npy"), SIDE, all_nan=False))
        explorer.heatmap_when(page, f"map.rings.length == 1 && map.rows >= {SIDE}")
        cpu_once_idle(server.process.pid)
        zoom = statistics.median(explorer.zoom_times(page))
    assert not problems, problems
    rows = [
        ["a zoom", f"{zoom:.3f}", "1.00", ""],
        ["opening a layer's attention", f"{opening:.3f}", f"{opening / zoom:.2f}", "≤ 1"],
    ]
    print_table(["median of five", "seconds", "zooms", "target"], rows)


if __name__ == "__main__":
    main()
