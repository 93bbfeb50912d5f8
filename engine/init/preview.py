"""One scheme on one weight shape: its law, a sample's statistics, and a framework's line."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

import numpy as np

from ..errors import UsageError
from ..tensors.statistics import Statistics, statistics
from .conventions import Convention, laid_out
from .distributions import Orthogonal
from .framework_lines import framework_line
from .schemes import Initialiser, Law

_MOST_DRAWN = 1 << 18  # a larger sample would draw the same histogram
_LONGEST_ORTHOGONAL = 1 << 22
_SHAPE = re.compile(r"[(\[]?\s*\d{1,9}(\s*[,x×\s]\s*\d{1,9}){0,7}\s*,?\s*[)\]]?")


@dataclass(frozen=True, slots=True)
class Preview:
    law: Law
    line: str
    drawn: int
    seed: int
    sample: Statistics = field(compare=False)  # it follows from the rest


def parse_shape(text: str) -> tuple[int, ...]:
    """Reads "64, 3, 7, 7", "(64, 3)" or "64 x 3"."""
    if not _SHAPE.fullmatch(text.strip()):
        raise UsageError(f"{text[:40]!r} is not a shape: write its sizes, as in 64, 3, 7, 7")
    return tuple(int(size) for size in re.findall(r"\d+", text))


def preview(
    chosen: Initialiser, shape: tuple[int, ...], framework: Convention, *, seed: int
) -> Preview:
    """`shape` is in `framework`'s layout, also for a preset that comes from another framework."""
    shape = laid_out(shape, framework, chosen.options.framework)
    law = chosen.law(shape)
    weights = law.distribution
    count = min(math.prod(shape), _MOST_DRAWN)
    if isinstance(weights, Orthogonal):
        if weights.length > _LONGEST_ORTHOGONAL:
            raise UsageError(f"a side of {weights.length:,} is too long to preview")
        count = max(1, count // weights.length) * weights.length
    with np.errstate(all="ignore"):
        values = weights.draw(np.random.default_rng(seed), count, np.dtype(np.float64))
    if (sample := statistics(values, bins=48)) is None:
        raise UsageError(f"{weights} on the shape {shape} gives no finite value to show")
    return Preview(law, framework_line(chosen, shape, framework), count, seed, sample)
