"""The dashboard and the notebook widget, against an earlier checkout in the same run.

Usage: python benchmarks/dashboard.py CHECKOUT [visit | notebook | explorer]...

CHECKOUT holds commit 0b7a139. Both trees are copied and compiled, as an install would be.
"""

from __future__ import annotations

import compileall
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import explorer
import numpy as np
import psutil
from jupyter_client.manager import start_new_kernel
from measure import best_seconds, print_table
from playwright.sync_api import Browser, Page, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import Server, find_chromium, launch, open_path, show_tab, watched_page

SIDE = 16384
VISITS = 3
SCREEN = {"width": 1280, "height": 720}
CELL = "import numpy as np, nanscope as ns\nns.inspect(np.array([[1, np.nan], [3, 4]]))"
TARGETS = {
    "from the command to the first plot": 0.6,
    "the server's CPU for its first visit": None,
    "the server's CPU for a later visit": 0.4,
    "the kernel's CPU for the first `ns.inspect`": 0.45,
    "the kernel's CPU for a later `ns.inspect`": 0.15,
    f"opening {explorer.TENSORS:,} tensors": 1 / 3,
    "a zoom, the median of five": None,
}
_PLOTS_IN_SIGHT = """(least) => window.Bokeh && [...Bokeh.index.all_views()].filter((view) =>
  view.model.type === "Figure" && view.el.checkVisibility() && view.frame.bbox.width
).length >= least"""


def install(checkout: Path, site: Path) -> dict[str, str]:
    """Copy a tree to `site`, and return the environment in which it is the one imported."""
    shutil.copytree(checkout / "inspector", site / "nanscope")
    for part in ("engine", "assets"):
        shutil.copytree(checkout / part, site / "nanscope" / part)
    compileall.compile_dir(site, quiet=1)
    return {"PYTHONPATH": str(site)}


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, living or ended."""
    parent = psutil.Process(pid)
    return sum(sum(one.cpu_times()[:4]) for one in (parent, *parent.children(recursive=True)))


def cpu_once_idle(pid: int) -> float:
    used = cpu_seconds(pid)
    while True:
        time.sleep(0.6)
        before, used = used, cpu_seconds(pid)
        if used - before < 0.025:
            return used


@contextmanager
def opened(browser: Browser, env: dict[str, str], *files: Path) -> Iterator[tuple[Server, Page]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        watched_page(browser, viewport=SCREEN) as (page, problems),
        launch(Path(folder), *files, env=env) as server,
    ):
        page.goto(server.url, wait_until="commit")
        yield server, page
    assert not problems, problems


def wait_for_plots(page: Page, least: int = 1) -> None:
    page.wait_for_function(_PLOTS_IN_SIGHT, arg=least, polling=50)


def tour(page: Page, pid: int) -> float:
    """Open Tensors and Init after Trace, each to its end. Returns the server's CPU so far."""
    for tab in ("Tensors", "Init"):
        cpu_once_idle(pid)
        show_tab(page, tab)
        wait_for_plots(page, 2)
    return cpu_once_idle(pid)


def visit(browser: Browser, env: dict[str, str]) -> list[float]:
    start = time.perf_counter()
    with opened(browser, env) as (server, page):
        wait_for_plots(page)
        first_plot = time.perf_counter() - start
        first = tour(page, server.process.pid)
        with watched_page(browser, viewport=SCREEN) as (second, _):
            second.goto(server.url)
            wait_for_plots(second)
            return [first_plot, first, tour(second, server.process.pid) - first]


def notebook(env: dict[str, str]) -> list[float]:
    manager, client = start_new_kernel(env=os.environ | env)
    try:
        used = [cpu_once_idle(manager.provisioner.pid)]
        for _ in range(2):
            outputs: list[dict] = []
            client.execute_interactive(CELL, output_hook=outputs.append)
            assert any("non_finite" in str(one["content"].get("data")) for one in outputs[-3:])
            used.append(cpu_once_idle(manager.provisioner.pid))
        return np.diff(used).tolist()
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def explore(browser: Browser, env: dict[str, str], folder: Path) -> list[float]:
    with opened(browser, env, folder / "first.npy") as (server, page):

        def opening(name: str, drawn: str) -> float:
            cpu_once_idle(server.process.pid)
            return explorer.seconds(page, lambda: open_path(page, folder / name), drawn)

        wait_for_plots(page)
        many = opening("many.safetensors", "map.labels.includes('✕ NaN') && map.rows == 4")
        opening("lone.npy", f"map.rings.length == 1 && map.rows >= {SIDE}")
        cpu_once_idle(server.process.pid)
        return [many, statistics.median(explorer.zoom_times(page))]


def main() -> None:
    checkouts = (Path(sys.argv[1]), Path(__file__).parents[1])
    parts = sys.argv[2:] or ["visit", "notebook", "explorer"]
    names, found = list(TARGETS), {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium()) as browser,
    ):
        folder = Path(scratch)
        both = [install(tree, folder / f"site{i}") for i, tree in enumerate(checkouts)]

        def note(rows: list[str], results: list[list[float]]) -> None:
            found.update(zip(rows, zip(*results, strict=True), strict=True))

        if "visit" in parts:
            turns = [[visit(browser, env) for env in both] for _ in range(VISITS)]
            note(names[:3], np.median(turns, axis=0).tolist())
        if "notebook" in parts:
            note(names[3:5], [notebook(env) for env in both])
        if "explorer" in parts:
            np.save(folder / "first.npy", np.eye(3))
            explorer.write_many(folder / "many.safetensors")
            mapped = np.load(explorer.write_square(folder / "lone.npy", SIDE, all_nan=False), "r")
            one_pass = best_seconds(lambda: np.isfinite(mapped).all(), repeats=3)
            note(names[5:], [explore(browser, env, folder) for env in both])
    rows = [
        [name, f"{old:.2f}", f"{new:.2f}", f"{new / old:.2f}", f"≤ {t:.2f}" if t else ""]
        for name, (old, new) in found.items()
        for t in [TARGETS[name]]
    ]
    if "explorer" in parts:
        passes = [f"{seconds / one_pass:.1f}" for seconds in found[names[-1]]]
        rows.append([f"that, in `np.isfinite` passes of {one_pass:.2f} s", *passes, "", "< 2"])
    print_table(["seconds", "before", "now", "ratio", "target"], rows)


if __name__ == "__main__":
    main()
