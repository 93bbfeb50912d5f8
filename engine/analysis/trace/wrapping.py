"""Integers that wrap: finding them, and following them until they come right or prove meant."""

from __future__ import annotations

from collections.abc import Sequence

import ml_dtypes
import numpy as np
from onnx import NodeProto

from ...onnx.graph import Node
from ...onnx.sums import terms
from ...onnx.traits import Trait
from ...tensors.dtypes import Array, is_integer, is_numeric
from ...tensors.values import Value
from .damage import Damage, History, Mask, State
from .dependence import Computation
from .propagation import NodeDamage
from .widening import wide_outputs

_EXACT_IN_FLOAT64 = 2.0**53
_ON_SHIFTED_OPERANDS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}


def may_wrap(node: Node, inputs: Sequence[Value], outputs: Sequence[Value]) -> bool:
    """A quick bound from the operands' extremes, which clears the arithmetic on shapes."""
    y = outputs[0] if outputs else None
    if not (isinstance(y, np.ndarray) and is_integer(y.dtype) and y.size):
        return False
    if not node.has(Trait.GROWS, Trait.SUM, Trait.MULTIPLIES, Trait.WRAPS):
        return False
    given = inputs[:1] if node.has(Trait.CAST) else inputs
    operands = [x for x in given if isinstance(x, np.ndarray) and x.size and is_numeric(x.dtype)]
    with np.errstate(invalid="ignore"):
        low = min((float(x.min()) for x in operands), default=0.0)
        high = max((float(x.max()) for x in operands), default=0.0)
    limits = ml_dtypes.iinfo(y.dtype)
    if node.has(Trait.CAST):
        return not limits.min <= low <= high < limits.max
    if limits.min == 0 or node.op_type in ("Pow", "ReduceProd", "CumProd"):
        return True
    span = max(high, 0) - min(low, 0)  # which a zero point cannot widen
    count = len(operands) if node.has(Trait.ELEMENTWISE) else terms(node, inputs, y) + 1
    return not count * span * span < limits.max


def follow(result: NodeDamage, damages: Sequence[Damage | None], *, may_wrap: bool) -> Mask | None:
    """Settle the wrapped values that a step inherits, and return any that it makes itself."""
    step = result.step
    carried = any(History.WRAPPED in e.history for d in damages if d for e in d.effects)
    if not (carried or may_wrap):
        return None
    exact = _exact(step, damages)
    right: Mask = np.asarray(step.has(Trait.MODULAR))
    if exact is not None:  # as in uint8 x − 128 cast to int8, where a second wrap undoes the first
        right = np.asarray((exact == step.y[0]) & (np.abs(exact) < _EXACT_IN_FLOAT64))
    for index, y in enumerate(step.y):
        is_index = step.has(Trait.LOOKUP) and any(damages[1:])
        forgotten = History.NONE if is_integer(y.dtype) and not is_index else History.WRAPPED
        result.effects[index] = [
            (e._replace(history=e.history & ~forgotten), mask if index else mask & ~right)
            if History.WRAPPED in e.history
            else (e, mask)
            for e, mask in result.effects[index]
        ]
    if exact is None:
        return None
    result.exact = exact
    born = _wrapped(step, exact)
    for effect, mask in result.effects[0]:
        born = born & ~(mask & (effect.state is State.WRONG))
    return np.asarray(born)


def _wrapped(step: Computation, exact: Array) -> Mask:
    y, limits = step.y[0].astype(np.float64), ml_dtypes.iinfo(step.y[0].dtype)
    error = np.abs(exact - y)
    outside = ((exact < limits.min) | (exact >= limits.max + 1.0)) & (error > 1e-9 * np.abs(exact))
    if step.has(Trait.REDUCTION) and step.x[0].size:  # a mean that fits, of a sum that did not
        outside |= error > 1 + 1e-6 * np.abs(step.x[0].astype(np.float64)).max()
    return np.asarray(outside & np.isfinite(exact))


def _exact(step: Computation, damages: Sequence[Damage | None]) -> Array | None:
    """An integer output in float64, from the true values of its operands; None if unknown."""
    if not is_integer(step.y[0].dtype) or step.has(Trait.MODULAR, Trait.QUANTISES):
        return None
    if step.op in _ON_SHIFTED_OPERANDS:
        step, damages = _as_float_product(step), [None, None]
    if step.is_elementwise or step.has(Trait.PRODUCT_SUM):
        data = list(range(len(step.x)))
    elif step.operator.moves or step.has(Trait.REDUCTION, Trait.GROWS):
        data = step.moved_inputs or [0]
    else:
        return None
    wide = wide_outputs(step, damages, [p for p in data if is_integer(step.x[p].dtype)])
    return np.asarray(np.trunc(wide[0].astype(np.float64))) if wide else None


def _as_float_product(step: Computation) -> Computation:
    """MatMulInteger or ConvInteger as the plain product of its operands less their zero points."""
    operands = [x.astype(np.float64) for x in step.x[:2]]
    for position, (x, zero) in enumerate(zip(operands, step.x[2:], strict=False)):
        is_by_row = zero.ndim == 1 and (position == 0 or step.op == "ConvInteger")
        trailing = x.ndim - 1 if step.op == "ConvInteger" else 1
        x -= 0 if not zero.size else zero.reshape(-1, *[1] * trailing) if is_by_row else zero
    proto = NodeProto(
        op_type=_ON_SHIFTED_OPERANDS[step.op],
        input=step.node.inputs[:2],
        output=step.node.outputs,
        attribute=step.node.proto.attribute,
    )
    return Computation(Node.of(proto, step.node.opsets), operands, step.y, step.backend)
