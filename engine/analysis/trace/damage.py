"""Which elements of a live tensor are bad or wrong, in what way, and because of which faults."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...tensors.dtypes import Array, is_complex, is_float
from ...tensors.values import Value

Mask = NDArray[np.bool_]


class State(Enum):
    """What is the matter with an element."""

    NON_FINITE = auto()
    # A mask's -Inf at a place that another fault has made NaN. But for that NaN it would still be
    # -Inf, so it stays harmless if it goes into a Softmax.
    UNDER_NAN = auto()
    WRONG = auto()  # finite again, but not what it should be
    LOST_TAIL = auto()  # 0 for a tiny number, as in 1 ÷ (1 + Inf): harmless until magnified


class History(Flag):
    """What a bad value has passed through.

    It decides whether x ÷ Inf = 0 is harmless, as in a sigmoid, or wrong, as in a normalisation.
    """

    NONE = 0
    EXACT = auto()  # born of a division by zero, so it is exact
    STORED = auto()  # the model itself stores it, so its author may have meant it
    EXPONENTIAL = auto()  # came out of Exp
    IN_A_NORM = auto()  # went through Sqrt, or a node that combines elements
    COMPUTED = auto()  # went through a node that combines elements, so it is no bare weight
    MASKED_SCORE = auto()  # a wrong score to which a finite mask, such as -1e9, has been added
    CAPPED = auto()  # an Inf that a kernel has made the largest finite number, unasked


class Effect(NamedTuple):
    """One way in which some faults affect a tensor. A mask says at which elements."""

    faults: frozenset[int]  # their numbers in the table of faults
    state: State = State.NON_FINITE
    history: History = History.NONE


@dataclass(eq=False)
class Damage:
    """All that is the matter with one live tensor: a mask of elements for each effect."""

    effects: dict[Effect, Mask]
    # What the tensor would be in float64 if nothing had overflowed. It is kept only while the
    # tensor holds an overflowed Inf, a capped one or a lost tail.
    wide: Array | None = None

    @classmethod
    def of(cls, effects: Iterable[tuple[Effect, Mask]], wide: Array | None = None) -> Damage | None:
        """The damage that these masks describe; None if they are all empty.

        Effects with equal masks become one, so twenty origins downstream cost as much as one.
        """
        masks: dict[Effect, Mask] = {}
        for effect, mask in effects:
            if mask.any():
                masks[effect] = masks[effect] | mask if effect in masks else mask
        if len(masks) < 2:
            return cls(masks, wide) if masks else None
        alike: dict[tuple[State, History, bytes], tuple[Effect, Mask]] = {}
        for effect, mask in masks.items():
            key = (effect.state, effect.history, np.packbits(mask).tobytes())
            faults = effect.faults | alike[key][0].faults if key in alike else effect.faults
            alike[key] = (effect._replace(faults=faults), mask)
        if len(alike) < len(masks):
            return cls.of(alike.values(), wide)
        return cls(masks, wide)


def faults_in(damages: Iterable[Damage | None], *states: State) -> frozenset[int]:
    """The faults that leave elements in these states, or else in any but LOST_TAIL."""
    effects = (effect for damage in damages if damage for effect in damage.effects)
    kept = (e for e in effects if (e.state in states if states else e.state is not State.LOST_TAIL))
    return frozenset().union(*(effect.faults for effect in kept))


def as_tensor(value: Value) -> Array:
    """A value as one tensor, which is how masks describe it. A sequence or map is flattened."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, dict):
        return np.array(list(value.values()))
    if isinstance(value, list):
        return np.concatenate([as_tensor(item).ravel() for item in value] or [np.zeros(0, bool)])
    return np.zeros(0, bool) if value is None else np.asarray(value)


def shaped_like(flat: Array, value: Value) -> Any:
    """A flat tensor cut into the items of the sequence `value`: the inverse of `as_tensor`."""
    if not isinstance(value, list):
        return flat
    ends = np.cumsum([item.size for item in value], dtype=np.int64)
    parts = zip(np.split(flat, ends), value, strict=False)
    return [part.reshape(item.shape) for part, item in parts]


def union(masks: Iterable[Mask]) -> Mask:
    """The elements that are in any of the masks."""
    return np.asarray(np.logical_or.reduce(list(masks)))


def can_be_bad(tensor: Array) -> bool:
    """Whether a tensor's dtype has NaN or Inf at all."""
    return is_float(tensor.dtype) or is_complex(tensor.dtype)


def nan_mask(tensor: Array) -> Mask:
    """Where a tensor of any dtype is NaN."""
    return np.asarray(np.isnan(tensor)) if can_be_bad(tensor) else np.zeros(tensor.shape, bool)


def bad_mask(tensor: Array) -> Mask:
    """Where a tensor of any dtype is NaN or Inf."""
    return np.asarray(~np.isfinite(tensor)) if can_be_bad(tensor) else np.zeros(tensor.shape, bool)
