"""The parent's side of one worker process: starting it, its pipes, and why it ended."""

from __future__ import annotations

import os
import pickle
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..access import PRIVATE_PREFIX
from ..errors import ModelError
from ..writing import discard_unfinished
from .activity import Activity, Checkpoint, Unfinished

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
    "SIGILL": "an instruction that this CPU does not have",
    "SIGBUS": "a file shrank while it was being read",
}
# Windows has no signals: a crash ends the process with an NTSTATUS code.
_WINDOWS_DEATHS = {
    0xC0000005: _DEATHS["SIGSEGV"],
    0xC0000006: _DEATHS["SIGBUS"],
    0xC0000017: "it ran out of memory",
    0xC000001D: _DEATHS["SIGILL"],
    0xC0000094: _DEATHS["SIGFPE"],
    0xC0000095: _DEATHS["SIGFPE"],
    0xC00000FD: "a stack overflow",
    0xC0000135: "a DLL is missing",
    0xC0000374: "its memory was corrupted",
    0xC0000409: "a library aborted",
}
_FIRST_NTSTATUS_ERROR = 0xC0000000
_STARTING = Activity("start")
_LAST_WORDS_BYTES = 4096


class _Inbox:
    """What the child has said: its latest activity, its replies, and None once it is gone."""

    def __init__(self) -> None:
        self.activity = Activity()
        self.so_far: Unfinished | None = None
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
        elif isinstance(message, Checkpoint):
            self.so_far = message.report
        else:
            self.so_far = None
            self.replies.put(message)


class WorkerProcess:
    """A running `worker_main`, which ends when `stop` is called or this object is dropped."""

    def __init__(self, preloads: Sequence[str] = ()) -> None:
        if not sys.executable:
            raise ModelError("the worker process could not start: sys.executable names no Python")
        scratch = tempfile.mkdtemp(prefix=f"{PRIVATE_PREFIX}worker-")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as this object)
        weakref.finalize(self, self._errors.close)
        try:
            self.process = subprocess.Popen(
                # -P keeps the user's own modules, in the current folder, from shadowing ours.
                [sys.executable, "-P", "-m", f"{__package__}.worker_main", scratch, *preloads],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env={**_CHILD_DEFAULTS, **os.environ, "PYTHONPATH": _module_path()},
                # Ctrl-C is the parent's to handle.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            shutil.rmtree(scratch)
            raise ModelError(f"the worker process could not start: {error}") from error
        self.inbox = _Inbox()
        self.stop = weakref.finalize(self, _end, self.process, scratch, os.getpid())
        threading.Thread(target=self.inbox.drain, args=[self.process.stdout], daemon=True).start()

    def send(self, request: bytes) -> None:
        self.inbox.activity = _STARTING
        assert self.process.stdin is not None
        with suppress(OSError):  # EPIPE, or EINVAL on Windows; the inbox tells of its death
            pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()

    def whereabouts(self) -> str:
        stage, _, _, node = self.inbox.activity
        return (f" at node {node}" if node else "") + (f" during the {stage}" if stage else "")

    def cause_of_death(self) -> str:
        """Why the process ended unasked: its signal, or its exit code and the error it printed."""
        self.stop()
        code = self.process.wait()  # at exit, another thread may still be inside `stop`
        what = f"the run crashed{self.whereabouts()}"
        if self.inbox.activity is _STARTING:
            what = f"the worker process could not start with {sys.executable}"
        cause = crash_named(code) or f"its process ended with code {code}{self._last_words()}"
        return f"{what}: {cause}"

    def _last_words(self) -> str:
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        # Python may print its threads or its settings after the error.
        errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)] or lines
        return f" ({errors[-1].strip()})" if errors else ""


def crash_named(code: int) -> str | None:
    """The crash that an exit code stands for; None for an ordinary exit."""
    if code >= _FIRST_NTSTATUS_ERROR:
        return f"{_WINDOWS_DEATHS.get(code, 'a Windows exception')} (0x{code:X})"
    with suppress(ValueError):
        name = signal.Signals(-code).name
        return f"{_DEATHS[name]} ({name})" if name in _DEATHS else name
    return None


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
    discard_unfinished(Path(scratch))
    shutil.rmtree(scratch, ignore_errors=True)


def _module_path() -> str:
    """This process's `sys.path`, so that the child finds the same nanscope and libraries.

    The current folder and the script's are left out, as -P does, but for nanscope itself.
    """
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "."
    own = {Path.cwd(), Path(script).resolve().parent}
    folders = [Path(entry).resolve() for entry in sys.path if isinstance(entry, str)]
    home = Path(__file__).parents[3]
    return os.pathsep.join(map(str, [*(folder for folder in folders if folder not in own), home]))
