"""The rules for whether a node that turns NaN or Inf into a finite number is right.

Where it is not, `propagation.py` follows the wrong numbers on. The fate is `absorbed` only if they
reach an output or steer the run.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...onnx.traits import Trait
from ...tensors.dtypes import Array, float_format, is_float
from ...tensors.fillers import HIDING_FILLER
from .damage import Damage, History, Mask
from .dependence import Computation, Masks

# Two kernels for one operator differ by a few roundings, or by the error of an approximation.
_ROUNDINGS, _APPROXIMATION = 4, 1e-3


def right_despite_nan(step: Computation) -> Mask:
    """The output elements that are right although an operand was NaN."""
    if step.op == "Pow":  # x⁰ and 1ˣ are 1 for every x
        return np.asarray((step.aligned(1) == 0) | (step.aligned(0) == 1))
    return np.asarray(False)


def right_despite_inf(step: Computation, masks: Masks, history: History) -> Mask:
    """The output elements that are right although an operand was Inf.

    This is for an infinity that is exact, or whose true value is not known.
    """
    if step.operator.ruled_out:
        return _has_a_choice(step) & _has_one_winner(step, -step.operator.ruled_out)
    if step.op == "TopK":
        return _has_one_winner(step, 1 if step.node.attribute("largest", 1) else -1)
    if step.as_reduced.has(Trait.SATURATES) or expects_inf(step, masks):
        return np.asarray(True)
    if step.has(Trait.CAST) or step.op == "QuantizeLinear":
        # A cast to float8 and a quantiser clip, as they do with any large value.
        return np.asarray(set(masks) == {0} and not _is_cast_to_integer(step))
    if step.op == "Pow" and 0 not in masks:
        return np.asarray(True)
    if step.op not in ("Div", "Reciprocal", "Pow"):
        return np.asarray(False)
    numerator = step.aligned(0) if step.op == "Div" else np.asarray(1)
    if History.IN_A_NORM in history or (step.op == "Pow" and np.any(step.x[1] != -1)):
        return np.asarray(numerator == 0)  # a normalisation
    at_its_limit = bool(history & (History.EXPONENTIAL | History.EXACT))
    is_reciprocal = np.all(np.abs(numerator) == 1)
    return np.asarray(at_its_limit | is_reciprocal | (numerator == 0))


def right_despite_overflow(
    step: Computation, masks: Masks, history: History, result: Array, wide: Array
) -> Mask:
    """The output elements that are right although an operand had overflowed.

    They are those for which float64, given the operand's true value, gives the same.
    """
    # Not for a recurrent node: a small weight can scale the true value back to where its gate does
    # not saturate.
    if not step.has(Trait.RECURRENT) and expects_inf(step, masks):
        return np.asarray(True)
    if step.op == "Multinomial":  # another run would only draw other numbers
        return _has_a_choice(step)
    if not is_float(result.dtype):
        return np.asarray(result == wide)
    limits = float_format(result.dtype)
    if step.has(Trait.CAST):
        wide = np.clip(wide, -limits.max, limits.max)
    # A sigmoid's error is measured against 1, so a tiny result may become 0. Any other small
    # quotient may be scaled up later.
    is_tail = History.EXPONENTIAL in history and History.IN_A_NORM not in history
    saturates = is_tail or step.has(Trait.SATURATES, Trait.RECURRENT)
    floor = limits.eps if saturates else limits.smallest_subnormal / 2
    return _is_close(result, wide, floor)


def lost_tail(result: Array, wide: Array) -> Mask:
    """The elements that differ at all from the float64 result, such as a sigmoid's 0 for 1e-9."""
    if not is_float(result.dtype):
        return np.asarray(False)
    floor = float_format(result.dtype).smallest_subnormal / 2
    return np.asarray(np.isfinite(wide) & ~_is_close(result, wide, floor))


def magnified(result: Array, wide: Array) -> Mask:
    """The elements whose error against float64 passes a thousandth of the largest, or of 1."""
    if not is_float(result.dtype):
        return np.asarray(result.dtype.kind not in "OSU" and result != wide.astype(result.dtype))
    wide = wide.astype(np.float64)
    largest = float(np.abs(result[np.isfinite(result)]).max(initial=1))
    floor = max(_APPROXIMATION * largest, float_format(result.dtype).smallest_subnormal / 2)
    return np.asarray(np.isfinite(wide) & ~_is_close(result, wide, floor))


def looks_for_bad_values(step: Computation, damages: Sequence[Damage | None]) -> bool:
    """Whether a node tests for NaN or Inf: IsNaN, IsInf, x = x, or |x| < Inf."""
    if not step.has(Trait.COMPARISON):
        routes_missing = any(step.node.attribute("nodes_missing_value_tracks_true", []))
        return step.has(Trait.EXPECTS_BAD) or routes_missing
    # An Inf that was computed or fed is a value like any other, and NaN compares wrongly with it.
    return step.values[0] is step.values[1] or any(
        x.size == 1
        and all(History.STORED in effect.history for effect in damage.effects)
        and np.isinf(x)
        for x, damage in zip(step.x, damages, strict=True)
        if damage is not None
    )


def masked_scores(step: Computation, affected: Masks) -> Mask:
    """The elements of a sum to which a finite mask, such as -1e9, has been added."""
    found = np.zeros(step.y[0].shape, bool)
    for position, x in enumerate(step.x):
        if is_float(x.dtype):
            filled = x >= HIDING_FILLER if step.op == "Sub" and position else x <= -HIDING_FILLER
            found |= filled & ~np.asarray(affected.get(position, False))
    return found


def outweighed(step: Computation) -> Mask:
    """The input elements that a finite mask has put too low to count for this node."""
    x = step.x[0]
    if step.op in ("Exp", "Sigmoid"):
        return np.asarray(x < -HIDING_FILLER / 2)
    if step.has(Trait.IGNORES_LOW):
        best = x.max(axis=step.row_axes(), keepdims=True).astype(np.float64)
        return np.asarray(x < best - HIDING_FILLER / 2)
    return np.asarray(False)


def expects_inf(step: Computation, masks: Masks) -> bool:
    """Whether the marked input elements are infinities that this operator gives a meaning."""
    values = {position: step.x[position][mask] for position, mask in masks.items()}
    if step.has(Trait.ATTENTION):  # a mask; query, key and value come first
        return all(position > 2 and np.all(x == -np.inf) for position, x in values.items())
    if step.op == "Gemm":
        return set(masks) == {2} and step.node.attribute("beta", 1) == 0
    return all(p in step.operator.takes_inf and np.isinf(x).all() for p, x in values.items())


def _is_close(result: Array, wide: Array, floor: float) -> Mask:
    share = max(_ROUNDINGS * float_format(result.dtype).eps, _APPROXIMATION)
    error = np.abs(result.astype(np.float64) - wide)
    return np.asarray(np.isfinite(wide) & (error <= floor + share * np.abs(wide)))


def _has_a_choice(step: Computation) -> Mask:
    """The outputs whose row has an element that is not ruled out."""
    open_places = step.x[0] != step.operator.ruled_out * np.inf
    return step.readers({0: np.asarray(open_places)})[0]


def _has_one_winner(step: Computation, sign: int) -> Mask:
    """The outputs whose row has at most one winning infinity. Among several, order decides."""
    winners = np.asarray(step.x[0] == sign * np.inf)
    tied = winners.sum(axis=step.row_axes(), keepdims=True) > 1
    return ~step.readers({0: winners & tied})[0]


def _is_cast_to_integer(step: Computation) -> bool:
    dtype = step.y[0].dtype
    return step.has(Trait.CAST) and not is_float(dtype) and dtype.kind not in "bO"
