"""What the engine is doing right now: for progress bars, and to name the node behind a crash."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol


class Activity(NamedTuple):
    stage: str = ""  # "strict run", "plain run", ...
    done: int = 0
    total: int = 0  # 0 where there is no telling
    node: str = ""


class Unfinished(Protocol):
    """A report on the work so far."""

    def cut_short(self, reason: str) -> Unfinished:
        """What to answer if the work ends here. Its verdict is never a good one."""
        ...


class Checkpoint(NamedTuple):
    """What the parent answers if time runs out, even inside a kernel that cannot be stopped."""

    report: Unfinished | None


_Listener = Callable[[Activity | Checkpoint], None]
# Checkpoints that may be skipped take at most one part in this many of the time.
_CHECKPOINT_SHARE = 50

_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)
_next_checkpoint: ContextVar[float] = ContextVar("next_checkpoint", default=0.0)
_stage: ContextVar[str] = ContextVar("stage", default="")


def listen(listener: _Listener) -> None:
    _listener.set(listener)


def announce(done: int = 0, total: int = 0, node: str = "") -> None:
    if (listener := _listener.get()) is not None:
        listener(Activity(_stage.get(), done, total, node))


def checkpoint(report: Callable[[], Unfinished | None], *, skippable: bool = False) -> None:
    """Hand over what has been found so far; None takes it back."""
    start, listener = time.monotonic(), _listener.get()
    if listener is not None and not (skippable and start < _next_checkpoint.get()):
        listener(Checkpoint(report()))
        _next_checkpoint.set(start + _CHECKPOINT_SHARE * (time.monotonic() - start))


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
