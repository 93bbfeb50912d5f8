"""Judging one of onnxruntime's values against the reference's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...models.validation import dtype_name
from ...onnx.graph import Node
from ...tensors.agreement import Agreement, Tolerance, judge
from ...tensors.values import Pair, Value, paired_leaves


def judge_pair(pair: Pair, tolerance: Tolerance) -> Agreement:
    """Whether two arrays agree. Unlike in a diff, their dtypes must be the same."""
    if pair.value is None or pair.reference is None:
        side = "the reference" if pair.value is None else "onnxruntime"
        return Agreement(None, f"only {side} gives it")
    actual, wanted = dtype_name(pair.value), dtype_name(pair.reference)
    agreement = judge(pair.value, pair.reference, tolerance)
    if actual != wanted:
        return Agreement(agreement.comparison, f"the dtype is {actual} against {wanted}")
    return agreement


def judge_all(
    values: Mapping[str, Value],
    references: Mapping[str, Value],
    tolerances: Mapping[str, Tolerance],
) -> Iterator[tuple[Pair, Agreement]]:
    """Judge every array of the outputs that `tolerances` names."""
    for name, tolerance in tolerances.items():
        for pair in paired_leaves(name, values[name], references[name]):
            yield pair, judge_pair(pair, tolerance)


def output_pairs(
    node: Node, actual: Sequence[Value], wanted: Sequence[Value]
) -> list[tuple[int, Pair]]:
    """Each array of a node's outputs on both sides, with the position of its output."""
    return [
        (index, pair)
        for index, (name, *sides) in enumerate(zip(node.outputs, actual, wanted, strict=False))
        if name
        for pair in paired_leaves(name, *sides)
    ]


def is_mended(before: Agreement, after: Agreement, *, share: float = 0.5) -> bool:
    """Whether a change has closed a gap, or left no more than `share` of it."""
    if after.agrees or before.comparison is None or after.comparison is None:
        return after.agrees
    if before.comparison.mismatched:
        if after.comparison.mismatched <= share * before.comparison.mismatched:
            return True
    elif after.comparison.mismatched:
        return False
    return after.relative_error < share * before.relative_error
