"""Nodes for which the specification allows more than one right answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from ...onnx.graph import Node
from ...onnx.traits import Trait

_SPELLING_ERROR = 1e-7  # onnxruntime writes eight digits
_TIED_SCORES = 1e-5  # how far the order of a float32 sum of votes can move a score


def has_several_answers(node: Node) -> bool:
    """Whether a node is an unsorted TopK, a classifier or a Cast to text: its answers vary."""
    if node.has(Trait.CLASSIFIER):
        return True
    if node.op_type == "TopK":
        return not node.attribute("sorted", 1)
    return node.op_type == "Cast" and node.attribute("to") == TensorProto.STRING


def is_as_right(
    node: Node, inputs: Sequence[Any], outputs: Sequence[Any], expected: Sequence[Any]
) -> bool:
    """Whether `outputs` depart from `expected` only where such a node is free to."""
    if any(np.shape(a) != np.shape(b) for a, b in zip(outputs, expected, strict=True)):
        return False
    if node.has(Trait.CLASSIFIER):
        return _breaks_ties(node, outputs, expected)
    if node.op_type == "Cast":
        return _spells(outputs[0], inputs[0])
    axis = node.attribute("axis", -1)
    pairs = zip(_by_index(outputs, axis), _by_index(expected, axis), strict=True)
    return all(np.array_equal(actual, wanted, equal_nan=True) for actual, wanted in pairs)


def _breaks_ties(node: Node, outputs: Sequence[Any], expected: Sequence[Any]) -> bool:
    """Whether a classifier has the right scores, and other labels only for classes that tie."""
    kinds = ("strings", "int64s", "ints")
    classes = [label for kind in kinds for label in node.attribute(f"classlabels_{kind}", ())]
    if len(expected) < 2 or np.shape(expected[1])[1:] != (len(classes),):
        return False
    (labels, scores), (right_labels, right_scores) = outputs, expected
    rows = np.flatnonzero(labels != right_labels)
    if not rows.size or not {*labels[rows], *right_labels[rows]} <= set(classes):
        return False
    chosen, best = (
        right_scores[rows, [classes.index(label) for label in side[rows]]]
        for side in (labels, right_labels)
    )
    margin = _TIED_SCORES * np.abs(right_scores).max(1)
    same_scores = np.abs(scores - right_scores).max(1) <= margin
    return bool(same_scores.all() and (np.abs(chosen - best) <= margin[rows]).all())


def _by_index(top: Sequence[Any], axis: int) -> list[Any]:
    """TopK's values and indices in the order of the indices, or its one output sorted."""
    present = [part for part in top if part is not None]
    order = present[-1].argsort(axis)
    return [np.take_along_axis(part, order, axis) for part in present]


def _spells(texts: Any, numbers: Any) -> bool:
    if numbers.dtype.kind != "f":
        return False
    try:
        read = texts.astype(np.float64)
    except ValueError:
        return False
    exact = numbers.astype(np.float64)
    return bool(np.allclose(read, exact, rtol=_SPELLING_ERROR, atol=0, equal_nan=True))
