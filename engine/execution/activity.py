"""What the engine is doing right now: for progress bars, and to name the node behind a crash."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Activity(NamedTuple):
    stage: str = ""  # "strict run", "plain run", ...
    done: int = 0
    total: int = 0  # 0 where there is no telling
    node: str = ""


_listener: ContextVar[Callable[[Activity], None] | None] = ContextVar("listener", default=None)
_stage: ContextVar[str] = ContextVar("stage", default="")


def listen(listener: Callable[[Activity], None]) -> None:
    _listener.set(listener)


def announce(done: int = 0, total: int = 0, node: str = "") -> None:
    if (listener := _listener.get()) is not None:
        listener(Activity(_stage.get(), done, total, node))


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Name a stretch of work with a noun phrase, as in "crashed during the plain run"."""
    token = _stage.set(name)
    announce()
    try:
        yield
    finally:
        _stage.reset(token)
        announce()
