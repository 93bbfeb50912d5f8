"""Finding the nodes whose rounding spoils the outputs, in a limited number of runs.

Each run has one stretch of nodes in float16 and the rest in float32. Rounding errors are nearly
independent, so the errors of the stretches add in squares.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    """Consecutive nodes that are measured, and kept in float32, as one."""

    keys: Sequence[str]
    error: float  # with only these in float16, as a multiple of what is allowed
    cost: float  # of keeping them float32


def blame(
    whole: Sequence[str],
    measure: Callable[[Sequence[str]], float],
    cost: Callable[[str], float],
    *,
    target: float,
    runs: int,
) -> list[Stretch]:
    """The cheapest stretches to keep in float32, so that the rest err by at most `target`."""
    stretches = [Stretch(whole, math.inf, sum(map(cost, whole)))]
    for _ in range(runs // 2):
        divisible = [part for part in _choose(stretches, target) if len(part.keys) > 1]
        if not divisible:
            break
        dearest = max(divisible, key=lambda part: part.cost)
        middle = len(dearest.keys) // 2
        stretches.remove(dearest)
        for keys in (dearest.keys[:middle], dearest.keys[middle:]):
            stretches.append(Stretch(keys, measure(keys), sum(map(cost, keys))))
    # The whole is known to fail, even if its parts seem to pass.
    return _choose(stretches, target) or [max(stretches, key=lambda part: part.error)]


def _choose(stretches: Sequence[Stretch], target: float) -> list[Stretch]:
    """Leave in float16 those that save the most for the error that they add."""
    room = target**2
    chosen = []
    for part in sorted(stretches, key=lambda part: part.error / math.sqrt(part.cost)):
        if part.error <= math.sqrt(room):
            room = max(room - part.error**2, 0)
        else:
            chosen.append(part)
    return chosen
