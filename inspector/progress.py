"""Progress bars on standard error, for work that takes a while on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from nanscope.engine.execution.activity import Activity
from nanscope.engine.wording import printable

_QUIET_SECONDS = 0.5  # quick work shows no bar, and does not pay for importing one
_LABEL_WIDTH = 40


@contextmanager
def _bar(**style: Any) -> Iterator[Callable[[int, int, str], None]]:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    start = time.monotonic()
    bar: Any = None

    def show(done: int, total: int, label: str) -> None:
        nonlocal bar
        if not on_terminal or time.monotonic() - start < _QUIET_SECONDS:
            return
        if bar is None:
            from tqdm import tqdm

            bar = tqdm(initial=done, total=total, leave=False, miniters=0, **style)
        bar.total = total
        bar.set_description_str(printable(label)[-_LABEL_WIDTH:], refresh=False)
        bar.update(done - bar.n)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()


def file_progress() -> AbstractContextManager[Callable[[int, int, str], None]]:
    return _bar(unit="B", unit_scale=True)


@contextmanager
def model_progress() -> Iterator[Callable[[Activity], None]]:
    with _bar(bar_format="{desc} {bar} {n_fmt}/{total_fmt} [{elapsed}]") as show:
        yield lambda now: show(now.done, now.total or 1, now.stage)
