"""A child process that runs models, so that a crash or an endless loop can be survived."""

from __future__ import annotations

import math
import os
import pickle
import queue
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from ..errors import CancelledError, FileError, ModelError, UsageError
from ..quantities import as_timeout
from .activity import Activity
from .worker_process import WorkerProcess

T = TypeVar("T")

DEFAULT_TIMEOUT = 600.0
IDLE_SECONDS = 60.0  # then the child exits, and gives its memory back

_POLL_SECONDS = 0.1


class Worker:
    """Runs one call at a time in a child that starts on demand and never outlives its parent."""

    def __init__(self) -> None:
        self._child: WorkerProcess | None = None
        self._busy = threading.Lock()
        self._cancellations = 0
        self._idle: threading.Timer | None = None

    def call(
        self,
        task: Callable[[], T],
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        progress: Callable[[Activity], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> T:
        """Return `task()`, which is pickled: a command's `run`, say.

        `cancel` stops this call alone, even while it waits for its turn. At the timeout, the
        task's last checkpoint is returned, if it has made one.
        """
        seconds = math.inf if timeout is None else as_timeout(timeout)
        request = _request(task)
        cancellations = self._cancellations

        def check_cancelled() -> None:
            if cancellations != self._cancellations or (cancel is not None and cancel.is_set()):
                raise CancelledError("cancelled")

        while not self._busy.acquire(timeout=_POLL_SECONDS):
            check_cancelled()
        try:
            check_cancelled()
            failed, result = self._exchange(request, seconds, progress, check_cancelled)
        except BaseException:
            self._stop_child()
            raise
        finally:
            self._restart_idle_timer()
            self._busy.release()
        if failed:
            raise result
        return cast(T, result)

    def warm_up(self, *modules: str) -> None:
        """Start the child now, and have it import what the next call will need."""
        if self._busy.acquire(blocking=False):
            try:
                if self._child is None:
                    self._child = WorkerProcess(modules)
                    self._restart_idle_timer()
            finally:
                self._busy.release()

    def cancel(self) -> None:
        """Make the running call, and those that wait, raise `CancelledError`."""
        self._cancellations += 1

    def close(self) -> None:
        """End the child now. A later call starts a new one."""
        self.cancel()
        with self._busy:
            self._stop_child()
            self._restart_idle_timer()

    @property
    def pid(self) -> int | None:
        child = self._child
        return None if child is None else child.process.pid

    def _exchange(
        self,
        request: bytes,
        timeout: float,
        progress: Callable[[Activity], None] | None,
        check_cancelled: Callable[[], None],
    ) -> tuple[bool, Any]:
        deadline = time.monotonic() + timeout
        if self._child is None or self._child.process.poll() is not None:
            self._stop_child()
            self._child = WorkerProcess()
        child = self._child
        child.send(request)
        while True:
            with suppress(queue.Empty):
                reply = child.inbox.replies.get(timeout=_POLL_SECONDS)
                if reply is None:
                    raise ModelError(child.cause_of_death())
                return reply
            check_cancelled()
            if time.monotonic() > deadline:
                reason = (
                    f"the run timed out after {timeout:g} s{child.whereabouts()}: "
                    "if it is only slow, raise --timeout"
                )
                if (so_far := child.inbox.so_far) is None:
                    raise ModelError(reason)
                self._stop_child()
                return False, so_far.cut_short(reason)
            if progress is not None:
                progress(child.inbox.activity)

    def _stop_child(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.stop()

    def _restart_idle_timer(self) -> None:
        if self._idle is not None:
            self._idle.cancel()
        self._idle = None
        if self._child is not None:
            self._idle = threading.Timer(IDLE_SECONDS, _stop_if_idle, [weakref.ref(self)])
            self._idle.daemon = True
            self._idle.start()


def _request(task: Callable[[], object]) -> bytes:
    try:
        return pickle.dumps((str(Path.cwd()), task), pickle.HIGHEST_PROTOCOL)
    except FileNotFoundError as error:
        raise FileError("the current folder no longer exists: change to another") from error
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UsageError(f"an input or option is not an array, number or path: {error}") from error


def _stop_if_idle(reference: weakref.ref[Worker]) -> None:
    worker = reference()
    if worker is not None and worker._busy.acquire(blocking=False):
        try:
            worker._stop_child()
        finally:
            worker._busy.release()


def shared_worker() -> Worker:
    """The worker of the public functions."""
    return _worker_of(os.getpid())


@cache
def _worker_of(process: int) -> Worker:
    """One for each process, since a forked copy must not share its parent's pipes."""
    return Worker()
