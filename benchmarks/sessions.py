"""Whether a server gives its memory back: after many visitors, and over many runs of one.

Usage: python benchmarks/sessions.py [--sessions 20] [--at-once 5] [--runs 200] [--panel-serve]

It starts the launcher, or `panel serve`, on 127.0.0.1 and drives it with Chromium. Memory is the
private memory of the server and all its children.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

from measure import print_table, private_megabytes
from playwright.sync_api import sync_playwright

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.assets.lessons import LESSONS

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.browser import (
    expect,
    find_chromium,
    launch,
    panel_serve,
    show_tab,
    shown_banner,
    wait_until,
    watched_page,
)

SETTLE_MILLISECONDS = 3000


def visit(browser, server, lessons: list[int]) -> list[str]:
    """Open one session for each lesson, all at once; trace the example in each; close them."""
    with ExitStack() as stack:
        pages = [stack.enter_context(watched_page(browser)) for _ in lessons]
        for (page, _), lesson in zip(pages, lessons, strict=True):
            page.goto(f"{server.url}?lesson={lesson}", wait_until="commit")
        for page, _ in pages:
            expect(page.locator(".ns-question")).to_be_visible()
            show_tab(page, "Trace")
        for page, problems in pages:
            expect(page.get_by_text(TRANSFORMER_FP16.path.name).first).to_be_visible()
            expect(shown_banner(page)).not_to_have_attribute("data-verdict", "clean")
            problems += page.get_by_role("alert").filter(visible=True).all_inner_texts()
    return [problem for _, problems in pages for problem in problems]


def settled_megabytes(browser, server) -> float:
    wait_until(lambda: not server.children, "every session is closed")
    with watched_page(browser) as (page, _):
        page.wait_for_timeout(SETTLE_MILLISECONDS)
    return private_megabytes(server.process.pid)


def many_runs(browser, server, runs: int) -> tuple[list[float], list[str]]:
    """Trace the two example models in turn. Their verdicts differ, which tells when one is done."""
    sizes = []
    with watched_page(browser) as (page, problems):
        page.goto(server.url)
        faulty = shown_banner(page).get_attribute("data-verdict")
        turns = cycle([(TRANSFORMER_FP32, "clean"), (TRANSFORMER_FP16, faulty)])
        for example, verdict in islice(turns, runs):
            menu = page.locator(".ns-header select")
            expect(menu).to_have_value("Examples")
            menu.select_option(label=example.title)
            expect(shown_banner(page)).to_have_attribute("data-verdict", verdict)
            sizes.append(private_megabytes(server.process.pid))
    return sizes, problems


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=5)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--panel-serve", action="store_true")
    options = parser.parse_args()
    lessons = list(islice(cycle(LESSONS), options.sessions))

    with (
        tempfile.TemporaryDirectory() as folder,
        (panel_serve if options.panel_serve else launch)(Path(folder)) as server,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium()) as browser,
    ):
        problems = visit(browser, server, lessons[:1])
        first = settled_megabytes(browser, server)
        for start in range(1, len(lessons), options.at_once):
            problems += visit(browser, server, lessons[start : start + options.at_once])
        last = settled_megabytes(browser, server)
        sizes, later_problems = many_runs(browser, server, options.runs)
        problems += later_problems + ["a traceback in the log"] * server.log.count("Traceback")

    tenth = max(1, len(sizes) // 10)
    early, late = statistics.median(sizes[tenth : 2 * tenth]), statistics.median(sizes[-tenth:])
    rows = [
        (f"after 1 session, and after {options.sessions}", first, last, "≤ 1.2"),
        (f"the second and the last tenth of {options.runs} runs", early, late, "flat"),
    ]
    print_table(
        ["memory", "before (MB)", "after (MB)", "ratio", "target"],
        [(what, f"{a:.0f}", f"{b:.0f}", f"{b / a:.2f}", target) for what, a, b, target in rows],
    )
    print(f"Errors: {len(problems)} (target 0)", *problems, sep="\n")


if __name__ == "__main__":
    main()
