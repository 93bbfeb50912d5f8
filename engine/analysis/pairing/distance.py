"""How far one of B's values is from A's."""

from __future__ import annotations

import math
from dataclasses import replace

from ...tensors.agreement import Tolerance, judge
from ...tensors.comparison import compare
from ...tensors.dtypes import Array, dtype_name, is_integer, is_numeric
from ...tensors.values import Value, paired_leaves
from .tensor_diff import Role, TensorDiff


def distance(b: Value, a: Value) -> float:
    """B's relative error against A, or +inf where that would miss a NaN, an Inf or a shape."""
    return tensor_diff("", Role.ACTIVATION, b, a).distance


def tensor_diff(
    name: str, role: Role, b: Value, a: Value, tolerance: Tolerance | None = None
) -> TensorDiff:
    """Compare B's value with A's, and judge it if there is a `tolerance`.

    A sequence or map is as bad as its worst item.
    """
    rows = []
    for leaf, theirs, ours in paired_leaves(name, b, a):
        if theirs is None or ours is None:
            reason = f"{'B' if theirs is None else 'A'} has no {leaf}"
            rows.append(_unlike(TensorDiff(name=name, role=role), reason))
        else:
            row = _leaf(name, role, theirs, ours, tolerance)
            inner = row.reason and leaf != name
            rows.append(replace(row, reason=f"in {leaf}, {row.reason}") if inner else row)
    worst = max(rows, key=TensorDiff.badness, default=TensorDiff(name=name, role=role))
    return replace(worst, has_values=any(row.has_values for row in rows))


def _leaf(name: str, role: Role, b: Array, a: Array, tolerance: Tolerance | None) -> TensorDiff:
    row = TensorDiff(
        name=name,
        role=role,
        shape=a.shape,
        has_values=a.size > 0,
        dtype_a=dtype_name(a.dtype),
        dtype_b=dtype_name(b.dtype),
    )
    if a.shape != b.shape:
        return _unlike(row, f"the shape is {list(b.shape)} in B and {list(a.shape)} in A")
    if is_numeric(a.dtype) != is_numeric(b.dtype):
        return _unlike(row, f"it is {row.dtype_b} in B and {row.dtype_a} in A")
    if tolerance and is_integer(a.dtype) != is_integer(b.dtype):
        tolerance = Tolerance(0.0, 0.0)  # integers compare exactly, with floats too
    verdict = judge(b, a, tolerance) if tolerance else None
    found = verdict.comparison if verdict and verdict.comparison else compare(b, a)
    # Unequal integers have a size, which the relative error gives; unequal strings have none.
    has_size = found.exact and is_numeric(a.dtype)
    return replace(
        row,
        max_abs_error=found.max_abs_error,
        relative_error=found.relative_error,
        mismatched=0 if has_size else found.mismatched,
        finite=found.compared,
        tolerance=tolerance.relative if tolerance and not found.exact else None,
        reason=verdict.reason if verdict else None,
        has_lost_slice=bool(verdict and verdict.has_lost_slice),
    )


def _unlike(row: TensorDiff, reason: str) -> TensorDiff:
    return replace(
        row, max_abs_error=math.inf, relative_error=math.inf, comparable=False, reason=reason
    )
