"""Why a node made NaN or Inf, read from the operands of its first bad element."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...errors import ModelError
from ...onnx.traits import Trait
from ...tensors.dtypes import Array, float_format, is_float, is_numeric
from ...wording import number
from . import formulas
from .dependence import Computation
from .formulas import by_zero, formula, is_at_a_pole, overflow_detail
from .results import Cause, Diagnosis
from .weights import learnt_place


def diagnose(
    step: Computation, output: int, place: tuple[int, ...], wide: list[Array] | None
) -> Diagnosis:
    """The cause of the bad element at `place` of an output. `wide` is the result in float64."""
    operands = _operands(step, place)
    result = step.y[output]
    true_value = None if wide is None else float(wide[output][place].real)
    scalars = tuple(float(x[0]) for x in operands) if step.is_elementwise else ()
    is_nan = bool(np.isnan(result[place]))
    if is_nan and _is_due_to_infinities(step, operands, output, place):
        cause, note = _from_infinities(step, operands, output, place)
    else:
        cause, note = _from_finite(step, operands, is_nan, true_value)

    written = formula(step.op, scalars)
    if cause is not Cause.OVERFLOW:
        value = number(float(result[place].real))
        return Diagnosis(cause, note or f"{written or step.op} is {value}", scalars)
    limit = float_format(result.dtype).max
    if not written and true_value is not None and abs(true_value) > limit:
        written = f"its result, {number(true_value)},"
    largest = max((np.abs(x[np.isfinite(x)]).max(initial=0) for x in operands), default=0)
    return Diagnosis(cause, overflow_detail(written, largest, limit), scalars)


def diagnose_wrap(step: Computation, place: tuple[int, ...], exact: float) -> Diagnosis:
    """The wrap of the integer at `place`, whose true value is `exact`."""
    scalars = tuple(float(x[0]) for x in _operands(step, place)) if step.is_elementwise else ()
    written = "" if step.has(Trait.CAST) else formula(step.op, scalars)
    truth, result = number(exact, whole_below=1e15), step.y[0]
    subject = f"{written} is {truth}, which" if written else truth
    return Diagnosis(Cause.OVERFLOW, f"{subject} becomes {int(result[place]):,}", scalars)


def _operands(step: Computation, place: tuple[int, ...]) -> list[Array]:
    """What the element at `place` was computed from, or whole inputs where that is not known."""
    found: list[Array]
    if step.is_elementwise:
        given = [p for p, value in enumerate(step.values) if value is not None]
        found = [step.aligned(p)[place] for p in (given[:1] if step.has(Trait.CAST) else given)]
    elif step.has(Trait.REDUCTION, Trait.ROW_WISE):
        x, axes = step.x[0], step.row_axes()
        dropped = step.y[0].ndim < x.ndim
        indices = iter(place if dropped else (i for a, i in enumerate(place) if a not in axes))
        found = [x[tuple(slice(None) if a in axes else next(indices) for a in range(x.ndim))]]
    else:
        found = [x for x in step.x if is_float(x.dtype)]
    arrays = (np.asarray(x) for x in found)
    return [x.real.astype(np.float64).ravel() for x in arrays if is_numeric(x.dtype)]


def _is_due_to_infinities(
    step: Computation, operands: list[Array], output: int, place: tuple[int, ...]
) -> bool:
    if not any(np.isinf(x).any() for x in operands):
        return False
    if step.is_elementwise or step.has(Trait.REDUCTION, Trait.ROW_WISE):
        return True
    # These operands are whole tensors, whose Inf may be a harmless one in another row.
    return not step.nan_without_infinities[output][place]


def _from_infinities(
    step: Computation, operands: list[Array], output: int, place: tuple[int, ...]
) -> tuple[Cause, str]:
    op = step.op
    if step.has(Trait.SOFTMAX, Trait.FUSED_SOFTMAX) or op == "ReduceLogSumExp":
        if any(np.isposinf(x).any() for x in operands):
            return formulas.INFINITE_SCORE
        return formulas.MASKED_ROW
    if (
        step.has(Trait.PRODUCT_SUM, Trait.RECURRENT, Trait.INTERPOLATES)
        or op == "BatchNormalization"
    ):
        if step.has(Trait.INTERPOLATES) or _needs_a_zero(step, output, place):
            return formulas.ZERO_FACTOR
        if op == "BatchNormalization" and np.isinf(operands[4]).any():
            return Cause.INF_OVER_INF, "it divides Inf by an infinite deviation"
        return formulas.OPPOSITE_TERMS
    if step.node.attribute("reduction") == "mul":
        return Cause.ZERO_TIMES_INF, "it multiplies Inf by 0"
    if step.has(Trait.SUM):
        return (Cause.INF_MINUS_INF, "") if step.is_elementwise else formulas.OPPOSITE_TERMS
    is_norm = step.has(Trait.CENTRING_NORM, Trait.SCALING_NORM)
    if is_norm and not step.has(Trait.SUMMING_NORM) and not np.isinf(operands[0]).any():
        return Cause.ZERO_TIMES_INF, "it multiplies 0 by an infinite scale"
    if step.has(Trait.CENTRING_NORM):
        return formulas.INFINITE_MEAN
    if step.has(Trait.SCALING_NORM) or op in ("Div", "LRN", "Softsign"):
        return (Cause.INF_OVER_INF, "") if op == "Div" else formulas.INFINITE_NORM
    if step.has(Trait.MULTIPLIES):
        return Cause.ZERO_TIMES_INF, "" if op == "Mul" else "it multiplies Inf by 0"
    if step.has(Trait.CAST):
        return Cause.OVERFLOW, ""
    return (Cause.DOMAIN if step.has(Trait.HAS_DOMAIN) else Cause.UNKNOWN), ""


def _needs_a_zero(step: Computation, output: int, place: tuple[int, ...]) -> bool:
    """Whether the NaN is still there when no two infinite terms can have opposite signs."""
    magnitudes = {p: np.abs(x) for p, x in enumerate(step.x) if is_float(x.dtype)}
    if step.op == "BatchNormalization":
        return bool(step.is_elementwise and step.aligned(1)[place] == 0)
    with suppress(ModelError):
        return bool(np.isnan(step.rerun(magnitudes)[output][place]))
    return False


def _from_finite(
    step: Computation, operands: list[Array], is_nan: bool, true_value: float | None
) -> tuple[Cause, str]:
    op = step.op
    if not operands:  # a fill value, or the text "nan"
        return Cause.STORED, "it is written into the model or its text"
    if step.has(Trait.REDUCTION) and operands[0].size == 0:
        return formulas.EMPTY_AXIS
    if place := learnt_place(step.node):
        return Cause.STORED, f"the first is its attribute {place}"
    if not np.isfinite([attribute.f for attribute in step.node.proto.attribute]).all():
        return Cause.STORED, "it is written into the node's attributes"
    if op == "BatchNormalization" and step.is_elementwise:
        variance = operands[4][0] + step.node.attribute("epsilon", 1e-5)
        if variance < 0 <= operands[4][0]:
            return _negative_epsilon(step)
        if variance < 0:
            return Cause.DOMAIN, f"its variance is {number(operands[4][0])}"
        if variance == 0:
            return by_zero(is_nan), "its variance and its epsilon add up to 0"
    if op == "LRN" and step.node.attribute("bias", 1) == 0 and is_nan:
        return Cause.ZERO_OVER_ZERO, "it normalises zeros, with no bias"
    if op in ("Div", "Mod") and operands[1][0] == 0:
        return by_zero(operands[0][0] == 0), ""
    with np.errstate(all="ignore"):
        totals = [float(x.sum()) for x in operands]  # of one number, except in ReduceLogSum
    if is_at_a_pole(op, totals):
        return Cause.DIVISION_BY_ZERO, ""
    if not is_nan or step.has(Trait.CAST):
        return Cause.OVERFLOW, ""
    if step.has(Trait.HAS_DOMAIN):
        return Cause.DOMAIN, ""
    is_training = op == "BatchNormalization" and not step.is_elementwise
    normalises = is_training or step.has(Trait.CENTRING_NORM, Trait.SCALING_NORM)
    if normalises and step.node.attribute("epsilon", 0) < 0:
        return _negative_epsilon(step)
    if normalises and _has_no_spread(step, true_value):
        return formulas.NO_SPREAD
    if true_value is not None and not np.isnan(true_value):
        return Cause.OVERFLOW, ""
    if op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        return formulas.NO_TARGETS
    return Cause.UNKNOWN, ""


def _negative_epsilon(step: Computation) -> tuple[Cause, str]:
    epsilon = number(step.node.attribute("epsilon"))
    return Cause.DOMAIN, f"its epsilon is {epsilon}, so it takes the root of a negative number"


def _has_no_spread(step: Computation, true_value: float | None) -> bool:
    """NaN in wide arithmetic too, or from values too small to overflow when squared."""
    if true_value is not None and np.isnan(true_value):
        return True
    x = step.x[0]
    return is_float(x.dtype) and float(np.abs(x).max(initial=0)) < 1
