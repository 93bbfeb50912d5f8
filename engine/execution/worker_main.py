"""The worker process. It starts as a module of its own, so it has none of its parent's imports."""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from ..errors import ModelError, NanscopeError, broken_install
from ..file_versions import allow_maps
from ..writing import discard_unfinished, keep_journal
from . import activity


def main(scratch: str, *preloads: str) -> None:
    tempfile.tempdir = scratch
    keep_journal(Path(scratch))
    allow_maps()
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, loading numpy's DLLs hangs while a thread is blocked reading standard input.
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(OSError):  # when memory runs out, Linux should kill us and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")

    def send(message: bytes) -> None:
        try:
            replies.write(message)
            replies.flush()
        except OSError:
            _leave(scratch)

    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read, args=[orders, requests, scratch], daemon=True).start()
    activity.listen(lambda now: send(pickle.dumps(now, pickle.HIGHEST_PROTOCOL)))
    # The parent starts us before it has loaded its own libraries, so these load side by side.
    with suppress(Exception):  # a task that needs them says what is wrong
        for module in preloads:
            import_module(module)
    while True:
        send(_answer(requests.get()))


def _read(pipe: IO[bytes], requests: queue.SimpleQueue[bytes], scratch: str) -> None:
    """The pipe closes when the parent says stop, and when it dies."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        _leave(scratch)


def _leave(scratch: str) -> None:
    try:
        discard_unfinished(Path(scratch))
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)


def _answer(request: bytes) -> bytes:
    failure: NanscopeError
    try:
        folder, task = pickle.loads(request)
        os.chdir(folder)
        activity.announce()
        return _reply(False, task())
    except NanscopeError as error:
        failure = _portable(error)
    except ImportError as error:
        failure = ModelError(broken_install(error))
    except MemoryError:
        failure = ModelError("the run ran out of memory")
    except Exception as error:
        failure = ModelError(f"the run failed unexpectedly: {type(error).__name__}: {error}")
        failure.add_note(traceback.format_exc())
    return _reply(True, failure)


def _portable(error: NanscopeError) -> NanscopeError:
    """The same message in a class from `errors`, which the parent can always rebuild."""
    kind = next(k for k in type(error).__mro__ if k.__module__ == NanscopeError.__module__)
    portable: NanscopeError = kind(Exception.__str__(error))
    portable.lines = error.lines
    return portable


def _reply(failed: bool, result: Any) -> bytes:
    return pickle.dumps((failed, result), pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    main(*sys.argv[1:])
