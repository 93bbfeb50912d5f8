"""A child process that runs models, so that a crash or an endless loop can be survived."""

from __future__ import annotations

import math
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from nanscope.engine.access import PRIVATE_PREFIX
from nanscope.engine.errors import CancelledError, FileError, ModelError, UsageError
from nanscope.engine.execution.activity import Activity
from nanscope.engine.quantities import as_timeout

DEFAULT_TIMEOUT = 600.0
IDLE_SECONDS = 60.0  # then the child exits, and gives its memory back

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 0.5
_CHILD_DEFAULTS = {
    # glibc would hand each freed tensor back to the kernel, and fault the next one in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    # Idle BLAS threads would spin on the cores that onnxruntime needs next.
    "OPENBLAS_THREAD_TIMEOUT": "16",
}
_DEATHS = {
    "SIGFPE": "an integer division by zero, or of the smallest integer by -1",
    "SIGKILL": "it was killed, most likely for running out of memory",
    "SIGSEGV": "an invalid memory access",
    "SIGBUS": "a file shrank while it was being read",
}


class Worker:
    """Runs one call at a time in a child that starts on demand and never outlives its parent."""

    def __init__(self) -> None:
        self._child: _Child | None = None
        self._busy = threading.Lock()
        self._cancellations = 0
        self._idle: threading.Timer | None = None

    def call(
        self,
        target: str,
        /,
        *args: Any,
        timeout: float | None = DEFAULT_TIMEOUT,
        progress: Callable[[Activity], None] | None = None,
        cancel: threading.Event | None = None,
        **kwargs: Any,
    ) -> Any:
        """Return `target(*args, **kwargs)`, where `target` is spelled "module:function".

        `cancel` stops this call alone, even while it waits for its turn.
        """
        seconds = math.inf if timeout is None else as_timeout(timeout)
        request = _request(target, args, kwargs)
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
        return result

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
            self._child = _Child()
        child = self._child
        child.send(request)
        while True:
            with suppress(queue.Empty):
                reply = child.inbox.replies.get(timeout=_POLL_SECONDS)
                if reply is None:
                    raise ModelError(f"the run crashed{child.whereabouts()}: {child.death()}")
                return reply
            check_cancelled()
            if time.monotonic() > deadline:
                raise ModelError(
                    f"the run timed out after {timeout:g} s{child.whereabouts()}: "
                    "if it is only slow, raise --timeout"
                )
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


def _request(target: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    try:
        return pickle.dumps((str(Path.cwd()), target, args, kwargs), pickle.HIGHEST_PROTOCOL)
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


class _Inbox:
    """What the child has said: its latest activity, its replies, and None once it is gone."""

    def __init__(self) -> None:
        self.activity = Activity()
        self.replies: queue.SimpleQueue[tuple[bool, Any] | None] = queue.SimpleQueue()

    def drain(self, pipe: IO[bytes]) -> None:
        try:
            with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    self._take(pickle.load(pipe))
        finally:
            self.replies.put(None)

    def _take(self, message: Any) -> None:
        if isinstance(message, Activity):
            self.activity = message
        else:
            self.replies.put(message)


class _Child:
    def __init__(self) -> None:
        scratch = tempfile.mkdtemp(prefix=f"{PRIVATE_PREFIX}worker-")
        self.process = subprocess.Popen(
            # -P keeps the user's own modules, in the current folder, from shadowing ours.
            [sys.executable, "-P", "-m", "nanscope.engine.execution.worker_main", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**_CHILD_DEFAULTS, **os.environ},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        self.inbox = _Inbox()
        self.stop = weakref.finalize(self, _end, self.process, scratch, os.getpid())
        threading.Thread(target=self.inbox.drain, args=[self.process.stdout], daemon=True).start()

    def send(self, request: bytes) -> None:
        self.inbox.activity = Activity("start")
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):  # the inbox tells of its death
            pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()

    def whereabouts(self) -> str:
        stage, _, _, node = self.inbox.activity
        return (f" at node {node}" if node else "") + (f" during the {stage}" if stage else "")

    def death(self) -> str:
        self.stop()
        code = self.process.wait()  # at exit, another thread may still be inside `stop`
        with suppress(ValueError):
            name = signal.Signals(-code).name
            return f"{_DEATHS[name]} ({name})" if name in _DEATHS else name
        return f"its process ended with code {code}"


def _end(process: subprocess.Popen[bytes], scratch: str, parent: int) -> None:
    if os.getpid() != parent:  # a forked copy of the parent
        return
    assert process.stdin is not None
    # At the end of its input the child removes its half-written files and exits.
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    shutil.rmtree(scratch, ignore_errors=True)
