"""What to keep in float32 in a model that magnifies rounding on some inputs.

Such inputs are too rare to search on: which node is to blame changes from each to the next. But
only what is rounded before the magnifying layer is magnified, so the earliest nodes come first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...onnx.traits import Trait
from ...tensors.dtypes import is_float
from ...tensors.values import Value, paired_leaves
from .calibration import Calibration
from .planning import Planner, Reason
from .results import Ground

# With this share of its weights in float32, a model has just under 60% of its size.
_WIDE_WEIGHTS = 0.195
# The error of a shorter row is mostly chance.
_SHORTEST_ROW = 16
# A row of a table is worth keeping exact if it answers this share of the look-ups.
_COMMON = 0.25
# A row stands out at this share of the tolerance, and this many times its whole output's error.
_NOTABLE, _OUTLIER = 0.25, 2


def magnifies(worst_row: float, whole: float, tolerance: float) -> bool:
    """Whether one row errs so much more than the rest that rarer inputs may pass the tolerance."""
    return worst_row > max(_NOTABLE * tolerance, _OUTLIER * whole)


def row_errors(outputs: Mapping[str, Value], expected: Mapping[str, Value]) -> list[float]:
    """The relative error of each output's worst row, such as one token's vector."""
    errors = []
    for output, value in expected.items():
        for _, actual, wanted in paired_leaves(output, outputs[output], value):
            if actual is None or wanted is None or actual.shape != wanted.shape:
                continue
            if not (is_float(wanted.dtype) and wanted.size and wanted.ndim):
                continue
            width = wanted.shape[-1] if wanted.shape[-1] >= _SHORTEST_ROW else wanted.size
            ours, theirs = (x.astype(np.float64).reshape(-1, width) for x in (actual, wanted))
            sizes = np.linalg.norm(theirs, axis=1)
            if sizes.any():  # a row near zero is measured against the usual one
                gaps = np.linalg.norm(ours - theirs, axis=1)
                errors.append(float((gaps / np.maximum(sizes, sizes.mean())).max()))
    return errors


class Steadying(NamedTuple):
    """What is spent on a model that magnifies rounding."""

    kept: dict[str, Reason]  # further nodes in float32
    halved: frozenset[str]  # float32 nodes whose weights are stored in float16, to pay for them
    rows: dict[str, int]  # for a look-up, the row of its table that stays exact


def steadying(
    planner: Planner, plan: Mapping[str, Reason], rows: dict[str, int], *, weights: bool
) -> Steadying:
    """The nodes without weights, and with `weights` the first of the others, as size allows."""
    records = planner.records
    # A node that is float32 for the size of its values has no more need of exact weights than any.
    ranged = {key for key in planner.computing if key in plan and plan[key].ground is Ground.RANGE}
    room = _WIDE_WEIGHTS * sum(record.weights for record in records.values()) if weights else 0
    room -= sum(records[key].weights for key in plan.keys() - ranged if key in records)
    free = Reason(Ground.STEADY, "the model magnifies rounding, and this node costs no size")
    early = Reason(Ground.STEADY, "the model magnifies rounding, most of all of its first weights")
    tables = {key for key, record in records.items() if record.rows}
    kept, halved = {}, set()
    for key in planner.computing:
        size = records[key].weights
        if key in plan and key not in ranged:
            continue
        if not size:
            # Moving values rounds nothing, but it would lose a table's exact row.
            if tables & planner.sources(key) or not planner.nodes[key].has(Trait.LAYOUT):
                kept[key] = free
        elif size <= room:
            kept[key] = early
            room -= size
        elif weights and key in ranged:
            halved.add(key)
    return Steadying(kept, frozenset(halved), rows if weights else {})


def common_rows(calibration: Calibration) -> dict[str, int]:
    """For each look-up in a table, the row that it reads far more than others, as padding's."""
    return {
        key: row
        for key, record in calibration.records.items()
        for row, count in record.rows.most_common(1)
        if count >= _COMMON * record.rows.total()
    }
