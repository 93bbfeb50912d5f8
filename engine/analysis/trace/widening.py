"""What a node would have given had nothing overflowed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import ModelError
from ...execution.fallback import reference_backend
from ...onnx.traits import Trait
from ...tensors.dtypes import Array, is_float
from ...tensors.values import Value
from .damage import Mask, Taint, as_tensor, shaped_like
from .dependence import Computation

# An exponential can pass float64's range too. Past this size it is made to grow only linearly,
# which keeps its order, and keeps its logarithm from passing for an infinity.
_VAST = 1e290


def wide_outputs(step: Computation, taints: Sequence[Taint | None]) -> list[Array] | None:
    """The outputs in float64, each Inf operand replaced by what it stands for; None if unknown."""
    inputs: list[Value] = list(step.values)
    for position, (tensor, taint) in enumerate(zip(step.x, taints, strict=True)):
        if is_float(tensor.dtype):
            known = None if taint is None else taint.wide
            wide = tensor.astype(np.float64) if known is None else known
            inputs[position] = shaped_like(wide, step.values[position])
    if step.has(Trait.CAST):
        exact = as_tensor(inputs[0])
        if exact.dtype.kind in "OSU":
            return None
        return [exact != 0 if step.y[0].dtype == bool else exact.astype(np.float64)]
    try:
        outputs = [as_tensor(value) for value in reference_backend().run(step.node, inputs)]
    except ModelError:
        return None
    if step.has(Trait.EXPONENTIAL):
        (exact,), exponent = outputs, np.abs(as_tensor(inputs[0]))
        return [np.where(np.abs(exact) > _VAST, np.copysign(_VAST * exponent, exact), exact)]
    fits = all(wide.shape == y.shape for wide, y in zip(outputs, step.y, strict=True))
    return outputs if fits else None


def with_overflows_undone(tensor: Array, wide: Array, faint: Mask) -> Array | None:
    """The tensor with each overflow and faint value put right; None if there is none."""
    if not is_float(tensor.dtype):
        return None
    undone = (np.isinf(tensor) | faint) & np.isfinite(wide)
    return np.where(undone, wide, tensor.astype(np.float64)) if undone.any() else None
