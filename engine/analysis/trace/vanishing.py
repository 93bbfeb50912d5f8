"""Where a NaN or Inf goes into a node and a finite number comes out: is that number right?"""

from __future__ import annotations

import numpy as np

from nanscope.engine.analysis.trace import operators as ops
from nanscope.engine.analysis.trace.dependence import Computation, Masks
from nanscope.engine.analysis.trace.taint import Mask, Trail
from nanscope.engine.tensors.dtypes import Array, float_format, is_float

# Two kernels for one operator differ by a few roundings, or by the error of an approximation.
_ROUNDINGS, _APPROXIMATION = 4, 1e-3


def right_despite_nan(step: Computation) -> Mask:
    if step.op == "Pow":  # x⁰ and 1ˣ are 1 for every x
        return np.asarray((step.aligned(1) == 0) | (step.aligned(0) == 1))
    return _tests_finiteness(step)


def right_despite_inf(step: Computation, masks: Masks, trail: Trail) -> Mask:
    """For an infinity that is exact, or whose true value is not known."""
    if step.op in ops.SATURATING or step.op in ops.FINITENESS_TESTS:
        return np.asarray(True)
    if step.op in ops.ATTENTIONS:
        return np.asarray(_is_attention_mask(step, masks))
    if step.op in ops.CASTS or step.op == "QuantizeLinear":
        # A cast to float8 and a quantiser clip, as they do with any large value.
        return np.asarray(set(masks) == {0} and not _is_cast_to_integer(step))
    if step.op == "Pow" and 0 not in masks:
        return np.asarray(True)
    if step.op not in ("Div", "Reciprocal", "Pow"):
        return np.asarray(False)
    numerator = step.aligned(0) if step.op == "Div" else np.asarray(1)
    if Trail.POOLED in trail or (step.op == "Pow" and np.any(step.x[1] != -1)):
        return np.asarray(numerator == 0)  # a normalisation
    at_its_limit = bool(trail & (Trail.EXPONENTIAL | Trail.POLE))
    return np.asarray(at_its_limit | (numerator == 0) | (np.abs(numerator) == 1))


def right_despite_overflow(
    step: Computation, masks: Masks, trail: Trail, result: Array, wide: Array
) -> Mask:
    """For an infinity that stands for a known number: does wider arithmetic give the same?"""
    if step.op in ops.ATTENTIONS and _is_attention_mask(step, masks):
        return np.asarray(True)
    if not is_float(result.dtype):
        return np.asarray(_tests_finiteness(step) | (result == wide))
    limits = float_format(result.dtype)
    if step.op in ops.CASTS:
        wide = np.clip(wide, -limits.max, limits.max)
    # The tail of a sigmoid counts beside 1. Any other small quotient may yet be scaled up.
    is_tail = Trail.EXPONENTIAL in trail and Trail.POOLED not in trail
    floor = limits.eps if is_tail or step.op in ops.SATURATING else limits.smallest_subnormal / 2
    allowed = floor + max(_ROUNDINGS * limits.eps, _APPROXIMATION) * np.abs(wide)
    return np.asarray(np.isfinite(wide) & (np.abs(result.astype(np.float64) - wide) <= allowed))


def _tests_finiteness(step: Computation) -> Mask:
    """IsNaN and IsInf, and the ways that exporters spell them: x = x, and |x| < Inf."""
    if step.op in ops.COMPARISONS:
        against_inf = any(x.size == 1 and is_float(x.dtype) and np.isinf(x).all() for x in step.x)
        return np.asarray(against_inf or step.values[0] is step.values[1])
    return np.asarray(step.op in ops.FINITENESS_TESTS)


def _is_attention_mask(step: Computation, masks: Masks) -> bool:
    # Query, key and value come first.
    return all(p > 2 and np.all(step.x[p][mask] < 0) for p, mask in masks.items())


def _is_cast_to_integer(step: Computation) -> bool:
    dtype = step.y[0].dtype
    return step.op in ops.CASTS and not is_float(dtype) and dtype.kind not in "bO"
