"""Handing a closed tab's memory back to the operating system, which Python would not do itself."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_QUIET_SECONDS = 1.0
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_M_ARENA_MAX = -8  # from glibc's malloc.h
_ALLOCATOR = "PYTHONMALLOC"
_RESTARTED = "_NANSCOPE_RESTARTED"

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_pending = threading.Lock()


def restart_on_malloc() -> None:
    """Run this process's command again on glibc's allocator, which can be chosen only at the start.

    Python's own frees memory by whole megabytes, and one surviving object holds each of them.
    """
    if os.environ.pop(_RESTARTED, None):
        del os.environ[_ALLOCATOR]  # the workers are short-lived, and may keep Python's
    elif _glibc is not None and _ALLOCATOR not in os.environ:
        environment = {**os.environ, _ALLOCATOR: "malloc", _RESTARTED: "1"}
        with suppress(OSError):
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


@contextmanager
def loading_for_good() -> Iterator[None]:
    """Keep the collector off what is made meanwhile, and have it run less often from now on.

    The libraries are 200,000 objects, and a page thousands more, with hardly any garbage.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


def keep_to_one_heap() -> None:
    """Make all threads share a heap. glibc would give each its own, and never trim their tops."""
    if _glibc is not None:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def release_soon() -> None:
    """Collect and trim in a moment, once for all the tabs that close meanwhile."""
    if _pending.acquire(blocking=False):
        timer = threading.Timer(_QUIET_SECONDS, _release)
        timer.daemon = True
        timer.start()


def _release() -> None:
    _pending.release()
    gc.collect()  # a page is one large cycle
    if _glibc is not None:
        _glibc.malloc_trim(0)
