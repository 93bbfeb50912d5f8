"""The explorer in Chromium, on a 16,384² float32 file with one NaN, against one np.isfinite pass.

Usage: python benchmarks/explorer.py [SIDE]

Each time runs from the user's action until the browser holds the new picture.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import best_seconds, print_table
from playwright.sync_api import Page, sync_playwright
from safetensors.numpy import save_file

from nanscope.engine.tensors.pooling import pool

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import find_chromium, launch, open_path, watched_page
from support.heatmaps import heatmap_when, point_of

OPENINGS = ZOOMS = 5
TENSORS = 20_000


def write_square(path: Path, side: int, *, all_nan: bool) -> Path:
    x = np.lib.format.open_memmap(path, "w+", np.float32, (side, side))
    band = np.random.default_rng(0).normal(size=(256, side))
    x.reshape(-1, *band.shape)[:] = np.nan if all_nan else band
    x[side * 3 // 4, side // 3] = np.nan
    x.flush()
    return path


def write_many(path: Path) -> Path:
    tensors = {f"h.{i}.w": np.full((4, 4), i, np.float32) for i in range(TENSORS)}
    tensors["h.7.w"][1, 2] = np.nan
    save_file(tensors, path)
    return path


def seconds(page: Page, action: Callable[[], Any], condition: str) -> float:
    start = time.perf_counter()
    action()
    heatmap_when(page, condition)
    return time.perf_counter() - start


def settle(page: Page) -> None:
    """Wait for the statistics, which follow the picture."""
    page.get_by_text("Finite values").or_(page.get_by_text("no finite value")).wait_for()
    page.wait_for_timeout(1500)


def zoom_times(page: Page) -> list[float]:
    """Small turns of the wheel, so that the first still leaves most of the tensor to pool."""
    times = []
    for _ in range(ZOOMS):
        heatmap = heatmap_when(page)
        page.mouse.move(*point_of(heatmap, np.mean(heatmap["y"]), np.mean(heatmap["x"])))
        page.wait_for_timeout(500)
        pooled_again = f"map.rows < {heatmap['rows']}"
        times.append(seconds(page, lambda: page.mouse.wheel(0, -100), pooled_again))
    return times


def measure(page: Page, folder: Path, side: int) -> list[list[str]]:
    lone = write_square(folder / "lone.npy", side, all_nan=False)
    mapped = np.load(lone, mmap_mode="r")
    one_pass = best_seconds(lambda: np.isfinite(mapped).all(), repeats=3)
    rows = [["one `np.isfinite` pass", f"{one_pass:.2f}", "1.0", ""]]

    def note(what: str, taken: float, target: str = "") -> None:
        rows.append([what, f"{taken:.2f}", f"{taken / one_pass:.1f}", target])

    most = mapped[side // 16 : -side // 16, side // 16 : -side // 16]
    note("pooling for a first zoom", best_seconds(lambda: pool(most, cells=(230, 400))), "< 2")
    ringed = f"map.rings.length == 1 && map.rows >= {side}"
    times = []
    for _ in range(OPENINGS):
        seconds(page, lambda: open_path(page, folder / "first.npy"), "map.rows == 3")
        settle(page)
        times.append(seconds(page, lambda: open_path(page, lone), ringed))
    note("the slowest opening, until the NaN is ringed", max(times), "≤ 10")
    note(f"the median of {OPENINGS} openings", statistics.median(times), "≤ 10")
    settle(page)
    times = zoom_times(page)
    note("the slowest zoom", max(times), "< 2")
    note(f"the median of {ZOOMS} zooms", statistics.median(times), "< 2")

    bad = write_square(folder / "all_nan.npy", side, all_nan=True)
    drawn = f"map.rings.length == 0 && map.rows >= {side}"
    note("open, all NaN", seconds(page, lambda: open_path(page, bad), drawn))
    settle(page)
    note("the slowest zoom, all NaN", max(zoom_times(page)))

    many = write_many(folder / "many.safetensors")
    drawn = "map.labels.includes('✕ NaN') && map.rows == 4"
    note(f"open {TENSORS:,} tensors", seconds(page, lambda: open_path(page, many), drawn))
    settle(page)
    second_row = page.locator("tbody tr").filter(visible=True).nth(1)
    note(
        "choose another of them", seconds(page, second_row.click, f"map.labels[0] == {TENSORS - 1}")
    )
    return rows


def main() -> None:
    side = int(sys.argv[1]) if len(sys.argv) > 1 else 16384
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        np.save(folder / "first.npy", np.eye(3))
        with (
            launch(folder, folder / "first.npy") as server,
            playwright.chromium.launch(executable_path=find_chromium()) as browser,
            watched_page(browser) as (page, problems),
        ):
            page.goto(server.url)
            settle(page)
            rows = measure(page, folder, side)
    assert not problems, problems
    print(f"The explorer on {side:,}² float32 values\n")
    print_table(["step", "seconds", "passes", "target"], rows)


if __name__ == "__main__":
    main()
