"""Finding the few changes, out of many, that are needed to mend a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

_T = TypeVar("_T")


def needed(items: Sequence[_T], suffices: Callable[[frozenset[_T]], bool]) -> list[_T] | None:
    """A subset that suffices, by bisection (QuickXplain). Earlier items are preferred.

    None if all together do not suffice. The empty set is taken not to.
    """
    test = cache(suffices)

    def narrow(kept: frozenset[_T], rest: Sequence[_T]) -> list[_T]:
        if kept and test(kept):
            return []
        if len(rest) == 1:
            return list(rest)
        early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        of_late = narrow(kept.union(early), late)
        return narrow(kept.union(of_late), early) + of_late

    if not items or not test(frozenset(items)):
        return None
    found = narrow(frozenset(), items)
    return found if test(frozenset(found)) else None
