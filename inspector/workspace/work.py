"""One browser tab's slow work: its worker process, and its share of the server."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from nanscope.engine.errors import CancelledError, ModelError, NanscopeError
from nanscope.engine.execution.activity import Activity
from nanscope.engine.execution.worker import Worker

from . import limits
from .example_runs import as_shared
from .shared import SharedResults

T = TypeVar("T")

_POLL_SECONDS = 0.05
_REPORT_SECONDS = 0.2


class Slots:
    """A fixed number of slots for runs, and a bounded queue for them."""

    def __init__(self, count: int, *, waiting: int) -> None:
        self._free = threading.Semaphore(count)
        self._admitted = threading.Semaphore(count + waiting)

    @contextmanager
    def take(self, while_waiting: Callable[[], None]) -> Iterator[None]:
        """Hold a slot. `while_waiting` may raise, to leave the queue."""
        if not self._admitted.acquire(blocking=False):
            raise ModelError("the server is busy with too many runs: try again in a minute")
        try:
            while not self._free.acquire(timeout=_POLL_SECONDS):
                while_waiting()
            try:
                yield
            finally:
                self._free.release()
        finally:
            self._admitted.release()


_SERVER_SLOTS = Slots(limits.RUNS_AT_ONCE, waiting=limits.RUNS_WAITING)
_EXAMPLE_RUNS = SharedResults(64)
_warm_workers: list[Worker] = []


def warm_up(first_task: Callable[[], object]) -> None:
    """Start a worker for whichever tab needs one first, and the task too if all tabs share it."""
    worker = Worker()
    worker.warm_up("nanscope.engine.analysis.trace.analysis")
    _warm_workers.append(worker)

    def run(key: Hashable, task: Callable[[], object]) -> None:
        with suppress(NanscopeError):  # the visitor's own try will show it
            _EXAMPLE_RUNS.get(key, partial(worker.call, task), lambda: None)

    if shared := as_shared(first_task):
        threading.Thread(target=run, args=shared, daemon=True).start()


class Runner:
    """A tab's worker. It runs one call at a time, so it holds at most one of the server's slots."""

    def __init__(self, *, timeout: float | None, slots: Slots = _SERVER_SLOTS) -> None:
        self.closed = False
        self._timeout = timeout
        self._slots = slots
        self._turn = Slots(1, waiting=limits.RUNS_WAITING)
        self._closing = threading.Lock()
        self._worker = Worker()

    def call(self, request: Request, task: Callable[[], T]) -> T:
        if shared := as_shared(task):
            key, task = shared
            return _EXAMPLE_RUNS.get(key, partial(self._call, request, task), request.progress)
        return self._call(request, task)

    def _call(self, request: Request, task: Callable[[], T]) -> T:
        def show(activity: Activity) -> None:
            label = " · ".join(filter(None, [activity.stage, activity.node]))
            request.progress(activity.done, activity.total, label)

        with (
            self._turn.take(lambda: request.progress(label="waiting for this page's other run")),
            self._slots.take(lambda: request.progress(label="waiting for other visitors' runs")),
        ):
            request.progress()
            if self._worker.pid is None:
                with suppress(IndexError):
                    self._worker = _warm_workers.pop()
            try:
                return self._worker.call(task, timeout=self._timeout, progress=show)
            finally:
                if self.closed:  # it may have started just as the tab closed
                    self._worker.close()

    @contextmanager
    def while_open(self) -> Iterator[None]:
        """Keep the tab from closing meanwhile, or raise if it has."""
        with self._closing:
            if self.closed:
                raise CancelledError("the page was closed")
            yield

    def close(self) -> None:
        with self._closing:
            self.closed = True
        self._worker.close()


class Request:
    """What a piece of slow work is given: the worker, and a way to say how far it is."""

    def __init__(self, runner: Runner, on_progress: Callable[[str, float | None], None]) -> None:
        self._runner = runner
        self._on_progress = on_progress
        self._cancelled = False
        self._reported = time.monotonic()

    @property
    def cancelled(self) -> bool:
        return self._cancelled or self._runner.closed

    def cancel(self) -> None:
        self._cancelled = True

    def call(self, task: Callable[[], T]) -> T:
        """Return `task()` from the worker."""
        return self._runner.call(self, task)

    def progress(self, done: int = 0, total: int = 0, label: str = "") -> None:
        """Say how far the work is, as often as you like. Raises if it is no longer wanted."""
        if self.cancelled:
            raise CancelledError("cancelled")
        if (now := time.monotonic()) - self._reported >= _REPORT_SECONDS:
            self._reported = now
            self._on_progress(label, min(1.0, done / total) if total else None)
