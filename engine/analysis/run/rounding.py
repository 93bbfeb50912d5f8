"""Telling a correct kernel's rounding from a divergence.

This only ever withholds blame from a node. Outputs that differ still differ.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...execution.backend import Backend, UnsupportedNode
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.agreement import Agreement, Precision
from ...tensors.comparison import absolute_error, compare
from ...tensors.dtypes import Array
from ...tensors.values import Value

_TIE_SHARE = 1e-3
_NOISE_FACTOR = 8


def is_rounding(
    node: Node, inputs: Sequence[Value], output: int, agreement: Agreement, reference: Backend
) -> bool:
    """Whether a correct kernel could be this far from the reference on this node's `output`."""
    found = agreement.comparison
    if found is None or found.identical:
        return False
    if found.exact:
        # A value within one rounding of a tie may fall on either side of it.
        few = found.mismatched <= _TIE_SHARE * found.total_elements
        return node.has(Trait.QUANTISES) and few and found.max_abs_error <= 1
    if found.mismatched or not node.has(Trait.ANY_ORDER):
        return False
    return found.max_abs_error <= _NOISE_FACTOR * _noise(node, inputs, output, reference)


def rounding_bounds(node: Node, inputs: Sequence[Value], output: int, reference: Backend) -> Array:
    """How far off each element of a float output may be, in a correct kernel."""
    exact, moves = _moves(node, inputs, output, reference, 6)
    bounds = np.zeros(np.asarray(exact).shape)
    for moved in moves:
        bounds = np.fmax(bounds, absolute_error(moved, exact))
    return np.asarray(_NOISE_FACTOR * bounds)


def _noise(node: Node, inputs: Sequence[Value], output: int, reference: Backend) -> float:
    try:
        exact, moves = _moves(node, inputs, output, reference, 3)
        return max(compare(moved, exact).max_abs_error for moved in moves)
    except UnsupportedNode:
        return 0.0


def _moves(
    node: Node, inputs: Sequence[Value], output: int, reference: Backend, count: int
) -> tuple[Value, Iterator[Value]]:
    """The output, and what it becomes when each input moves by a last place: far, if sums cancel.

    Narrow floats are summed in float32, so it is float32's last place that counts for them.
    """
    rng = np.random.default_rng(0)
    wide = [_widened(value) for value in inputs]
    moves = (reference.run(node, [_jitter(v, rng) for v in wide])[output] for _ in range(count))
    return reference.run(node, wide)[output], moves


def _widened(value: Value) -> Value:
    is_narrow = isinstance(value, np.ndarray) and Precision.of(value) is not Precision.FULL
    return np.asarray(value, np.float32) if is_narrow else value


def _jitter(value: Value, rng: np.random.Generator) -> Value:
    if not isinstance(value, np.ndarray) or value.dtype not in (np.float32, np.float64):
        return value
    steps = rng.integers(-1, 2, value.shape, np.int8) * np.finfo(value.dtype).eps
    with np.errstate(over="ignore"):
        return np.asarray(value * (1 + steps), value.dtype)
