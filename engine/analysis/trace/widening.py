"""What a node would have given in float64, had nothing overflowed before it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ...errors import ModelError
from ...execution.fallback import reference_backend
from ...onnx.traits import Trait
from ...tensors.dtypes import Array, is_float
from ...tensors.values import Value
from .damage import Damage, Mask, as_tensor, shaped_like
from .dependence import Computation

# An exponential can pass float64's range too. Past this size it is made to grow only linearly,
# which keeps its order, and keeps its logarithm from passing for an infinity.
_VAST = 1e290


def wide_outputs(
    step: Computation, damages: Sequence[Damage | None], integers: Collection[int] = ()
) -> list[Array] | None:
    """A step's outputs in float64, from the true values of its operands; None if unknown.

    `integers` are the positions of integer operands that are to be widened too.
    """
    inputs: list[Value] = list(step.values)
    for position, (tensor, damage) in enumerate(zip(step.x, damages, strict=True)):
        if is_float(tensor.dtype) or position in integers:
            known = None if damage is None else damage.wide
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


def with_overflows_undone(tensor: Array, wide: Array, tail: Mask) -> Array | None:
    """The tensor in float64, with each overflow and lost tail put right; None if it has none."""
    if not is_float(tensor.dtype):
        return None
    undone = (np.isinf(tensor) | tail) & np.isfinite(wide)
    return np.where(undone, wide, tensor.astype(np.float64)) if undone.any() else None
