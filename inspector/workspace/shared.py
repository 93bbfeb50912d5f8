"""Results that are the same for every visitor, and so are computed once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar, cast

T = TypeVar("T")

_POLL_SECONDS = 0.05


@dataclass(slots=True)
class _Entry:
    turn: threading.Lock = field(default_factory=threading.Lock)
    result: list[Any] = field(default_factory=list)


class SharedResults:
    """The results of the last `size` keys. Nobody may change one."""

    def __init__(self, size: int) -> None:
        self._entry = lru_cache(size)(lambda _key: _Entry())

    def get(self, key: Hashable, compute: Callable[[], T], while_waiting: Callable[[], None]) -> T:
        """The result of `compute`, from whoever asked first. A failure is not kept.

        `while_waiting` may raise, to stop waiting for another visitor.
        """
        entry = self._entry(key)
        while not entry.turn.acquire(timeout=_POLL_SECONDS):
            while_waiting()
        try:
            if not entry.result:
                entry.result.append(compute())
            return cast(T, entry.result[0])
        finally:
            entry.turn.release()
