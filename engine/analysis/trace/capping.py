"""Following an Inf that a kernel has replaced by the largest finite number, as MaxPool does.

Such a capped value is judged as the Inf that it was.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...onnx.traits import Trait
from ...tensors.dtypes import Array, float_format, is_float
from ...tensors.values import Value
from .damage import Damage, Effect, History, Mask, State, shaped_like, union
from .dependence import Computation


def capped(step: Computation, sign: int) -> Mask:
    """The output elements that equal their dtype's largest number, which no bound asked for."""
    result = step.y[0]
    if not step.has(Trait.CAPS_INF) or not is_float(result.dtype):
        return np.asarray(False)
    largest = sign * float_format(result.dtype).max
    bounds = [*step.x[1:], *(attribute.f for attribute in step.node.proto.attribute)]
    return np.asarray(not any(np.any(x == largest) for x in bounds) and result == largest)


def as_capped(effect: Effect) -> Effect:
    """The effect that an infinity has once it is capped."""
    return Effect(effect.faults, State.WRONG, effect.history | History.CAPPED)


def uncapped(
    step: Computation, damages: Sequence[Damage | None]
) -> tuple[Computation, list[Damage | None]]:
    """The step run again with each capped Inf restored, and the damage of those elements alone."""
    inputs: dict[int, Value] = {}
    restored: list[Damage | None] = []
    for position, (x, damage) in enumerate(zip(step.x, damages, strict=True)):
        effects = {
            Effect(effect.faults, State.NON_FINITE, effect.history & ~History.CAPPED): mask
            for effect, mask in (damage.effects.items() if damage else ())
            if History.CAPPED in effect.history
        }
        restored.append(damage and Damage(effects, damage.wide))
        if effects:
            tensor = np.where(union(effects.values()), _infinite_like(x), x).astype(x.dtype)
            inputs[position] = shaped_like(tensor, step.values[position])
    return step.with_inputs(inputs), restored


def stands_for(result: Array, with_inf: Array) -> Mask:
    """The elements of `result` that are finite, where `with_inf` has an Inf of the same sign."""
    if not is_float(result.dtype):
        return np.asarray(False)
    return np.asarray((result != 0) & np.isfinite(result) & (_infinite_like(result) == with_inf))


def with_true_values(tensor: Array, known: Array | None, wide: Array | None, places: Mask) -> Array:
    """The tensor in float64, with the value that each capped element stands for.

    `known` is a float64 form of the tensor that is already partly put right.
    """
    truth = _infinite_like(tensor)
    if wide is not None:
        truth = np.where(np.abs(wide) < np.finfo(np.float64).max, wide, truth)
    return np.where(places, truth, tensor.astype(np.float64) if known is None else known)


def _infinite_like(tensor: Array) -> Array:
    return np.asarray(np.copysign(np.inf, tensor.astype(np.float64)))
