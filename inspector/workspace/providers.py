"""The providers of the installed onnxruntime, learnt without importing it."""

from __future__ import annotations

import threading
from contextlib import closing
from functools import cache

from nanscope.engine.errors import NanscopeError
from nanscope.engine.execution.worker import Worker
from nanscope.engine.models.choosing import accelerators

_TIMEOUT_SECONDS = 60
_asking = threading.Lock()


def installed_accelerators() -> tuple[str, ...]:
    """Their short names, without the CPU's. The first call in a process waits for a worker."""
    with _asking:  # `cache` alone would let two visitors each start one
        return _ask()


@cache
def _ask() -> tuple[str, ...]:
    try:
        with closing(Worker()) as worker:
            return tuple(worker.call(accelerators, timeout=_TIMEOUT_SECONDS))
    except NanscopeError:  # every run will say what is wrong with onnxruntime
        return ()
