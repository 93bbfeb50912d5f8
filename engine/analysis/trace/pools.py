"""Carrying a pool of effects through a step as one effect, which keeps a trace linear in origins.

That is exact only while the step treats all of them alike, and no element reads two labels.
Otherwise the step is done again, with the effects apart.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...onnx.traits import Trait
from .damage import Damage, Faults, History, Mask, Pool, can_be_pooled
from .dependence import Computation
from .propagation import NodeDamage, propagate


def carry(step: Computation, damages: Sequence[Damage | None], unused: Faults) -> NodeDamage:
    """Carry what is known of a step's inputs to its outputs. `unused` is the next fault's bit."""
    pools: dict[Faults, tuple[int, Pool]] = {}  # each under a bit that no fault has
    marked = list(damages)
    for position, damage in enumerate(damages):
        if damage is not None and damage.pools:
            effects = dict(damage.single)
            for pool in damage.pools:
                marker = unused << len(pools)
                pools[marker] = (position, pool)
                effects[pool.effect._replace(faults=marker)] = np.asarray(pool.labels > 0)
            marked[position] = Damage(effects, damage.wide)
    result = propagate(step, marked)
    if not pools or _label(result, pools):
        return result
    return propagate(step, [damage and damage.apart() for damage in damages])


def _label(result: NodeDamage, pools: dict[Faults, tuple[int, Pool]]) -> bool:
    """Turn the marked effects of the outputs into pools again, if that is exact."""
    step, markers = result.step, sum(pools)
    if (result.made_wrong | result.steering | result.left_unread) & markers:
        return False
    for index, effects in enumerate(result.effects):
        for effect, mask in effects:
            if not (effect.faults & markers and mask.any()):
                continue
            position, pool = pools[effect.faults]
            may_skip = step.has(Trait.LOOKUP) and History.COMPUTED not in pool.effect.history
            if may_skip or not can_be_pooled(effect) or (mask & result.born[index]).any():
                return False
            if (labels := _labels_read(step, position, pool, index, mask)) is None:
                return False
            result.pools[index].append(Pool.of(effect, np.where(mask, labels, 0), pool.faults))
        effects[:] = [entry for entry in effects if not entry[0].faults & markers]
    return True


def _labels_read(
    step: Computation, position: int, pool: Pool, index: int, where: Mask
) -> NDArray[np.intp] | None:
    """The label that each element of an output reads, found a binary digit at a time."""
    if step.is_elementwise:
        return step.aligned(position, pool.labels)
    labels, is_bad = np.zeros(where.shape, np.intp), pool.labels > 0
    for digit in range((len(pool.faults) - 1).bit_length()):
        is_set = (pool.labels >> digit & 1).astype(bool)
        ones, zeros = (
            step.readers({position: np.asarray(part)} if part.any() else {})[index]
            for part in (is_set, is_bad & ~is_set)
        )
        if (where & (ones == zeros)).any():
            return None
        labels |= ones.astype(np.intp) << digit
    return labels
