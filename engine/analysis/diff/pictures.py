"""A, B and their difference, for heatmaps."""

from __future__ import annotations

from ...tensors.comparison import absolute_error
from ...tensors.dtypes import is_numeric
from ...tensors.pooling import pool
from ...tensors.values import Value, paired_leaves
from .results import Pictures

# The difference is the one tensor that must be held whole.
_MOST_VALUES = 1 << 24


def pictures(name: str, b: Value, a: Value) -> Pictures | None:
    """Pooled pictures of the first array that both values have in one shape, if any."""
    for leaf, theirs, ours in paired_leaves(name, b, a):
        if theirs is None or ours is None or theirs.shape != ours.shape:
            continue
        if is_numeric(ours.dtype) and is_numeric(theirs.dtype) and 0 < ours.size <= _MOST_VALUES:
            return Pictures(leaf, pool(ours), pool(theirs), pool(absolute_error(theirs, ours)))
    return None
