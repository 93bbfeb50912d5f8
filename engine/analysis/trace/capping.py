"""An Inf that a kernel has made the largest finite number. It is judged as the Inf that it was."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...onnx.traits import Trait
from ...tensors.dtypes import Array, float_format, is_float
from ...tensors.values import Value
from .damage import Flow, Mask, State, Taint, Trail, shaped_like, union
from .dependence import Computation


def capped(step: Computation, sign: int) -> Mask:
    """Where the first output is its dtype's largest number, though the model sets no such bound."""
    result = step.y[0]
    if not step.has(Trait.CAPS_INF) or not is_float(result.dtype):
        return np.asarray(False)
    largest = sign * float_format(result.dtype).max
    bounds = [*step.x[1:], *(attribute.f for attribute in step.node.proto.attribute)]
    return np.asarray(not any(np.any(x == largest) for x in bounds) and result == largest)


def as_capped(flow: Flow) -> Flow:
    return Flow(flow.strands, State.WRONG, flow.trail | Trail.CAPPED)


def uncapped(
    step: Computation, taints: Sequence[Taint | None]
) -> tuple[Computation, list[Taint | None]]:
    """The step run again with each capped Inf restored, and the taints of those alone."""
    inputs: dict[int, Value] = {}
    restored: list[Taint | None] = []
    for position, (x, taint) in enumerate(zip(step.x, taints, strict=True)):
        flows = {
            Flow(flow.strands, State.LIVE, flow.trail & ~Trail.CAPPED): mask
            for flow, mask in (taint.flows.items() if taint else ())
            if Trail.CAPPED in flow.trail
        }
        restored.append(taint and Taint(flows, taint.wide))
        if flows:
            tensor = np.where(union(flows.values()), _infinite_like(x), x).astype(x.dtype)
            inputs[position] = shaped_like(tensor, step.values[position])
    return step.with_inputs(inputs), restored


def stands_for(result: Array, with_inf: Array) -> Mask:
    """Where a node has given a number of the sign of the Inf that it would have given."""
    if not is_float(result.dtype):
        return np.asarray(False)
    return np.asarray((result != 0) & np.isfinite(result) & (_infinite_like(result) == with_inf))


def with_true_values(tensor: Array, known: Array | None, wide: Array | None, places: Mask) -> Array:
    """`known`, or else the tensor, with what each capped value stands for in its place."""
    truth = _infinite_like(tensor)
    if wide is not None:
        truth = np.where(np.abs(wide) < np.finfo(np.float64).max, wide, truth)
    return np.where(places, truth, tensor.astype(np.float64) if known is None else known)


def _infinite_like(tensor: Array) -> Array:
    return np.asarray(np.copysign(np.inf, tensor.astype(np.float64)))
