"""Which elements of a live tensor are bad or wrong, in what way, and because of which faults."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...tensors.dtypes import Array, is_complex, is_float
from ...tensors.values import Value

Mask = NDArray[np.bool_]
# A set of faults, as bits: 1 << n for number n in the table. A model may have thousands, and
# every step joins such sets.
Faults = int
_MOST_APART = 8  # past this many masks of one kind, they are pooled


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
    WRAPPED = auto()  # an integer that has wrapped, which a Mod may yet show to be meant
    CAPPED = auto()  # an Inf that a kernel has made the largest finite number, unasked


class Effect(NamedTuple):
    """One way in which some faults affect a tensor. A mask says at which elements."""

    faults: Faults
    state: State = State.NON_FINITE
    history: History = History.NONE


@dataclass(frozen=True, eq=False)
class Pool:
    """Many effects of one state and history, held as a label for each element."""

    effect: Effect  # with all their faults
    labels: NDArray[np.intp]  # 0 where the element is sound
    faults: NDArray[np.object_]  # for each label

    @classmethod
    def of(cls, effect: Effect, labels: NDArray[np.intp], faults: NDArray[np.object_]) -> Pool:
        """A pool of the labels that occur."""
        occurs = np.bincount(labels.ravel(), minlength=len(faults)) > 0
        occurs[0] = True
        kept, renumbered = faults[occurs], np.asarray((np.cumsum(occurs) - 1)[labels])
        return cls(effect._replace(faults=np.bitwise_or.reduce(kept)), renumbered, kept)

    def joined(self, other: Pool) -> Pool | None:
        """Both pools in one; None if they cross so that labels would far outnumber faults."""
        faults, width = self.effect.faults | other.effect.faults, len(other.faults)
        pairs, labels = np.unique(
            np.append(0, self.labels * width + other.labels), return_inverse=True
        )
        if len(pairs) > 4 * faults.bit_count():
            return None
        table = self.faults[pairs // width] | other.faults[pairs % width]
        return Pool(
            self.effect._replace(faults=faults), labels[1:].reshape(self.labels.shape), table
        )

    def apart(self) -> Iterator[tuple[Effect, Mask]]:
        """An effect for each label."""
        for label, faults in enumerate(self.faults[1:], 1):
            yield self.effect._replace(faults=faults), np.asarray(self.labels == label)


@dataclass(eq=False)
class Damage:
    """All that is the matter with one live tensor: a mask of elements for each effect."""

    single: dict[Effect, Mask]
    # What the tensor would be in float64 if nothing had overflowed or wrapped. It is kept only
    # while the tensor holds an overflowed Inf, a capped one, a lost tail or a wrapped integer.
    wide: Array | None = None
    pools: Sequence[Pool] = ()

    @cached_property
    def effects(self) -> dict[Effect, Mask]:
        """The single effects, and one for each pool that covers all of it."""
        pooled = ((pool.effect, np.asarray(pool.labels > 0)) for pool in self.pools)
        return _by_effect([*self.single.items(), *pooled]) if self.pools else self.single

    def apart(self) -> Damage:
        """The same damage without pools."""
        if not self.pools:
            return self
        pooled = (entry for pool in self.pools for entry in pool.apart())
        return Damage(_by_effect([*self.single.items(), *pooled]), self.wide)

    @classmethod
    def of(
        cls,
        effects: Iterable[tuple[Effect, Mask]],
        wide: Array | None = None,
        pools: Sequence[Pool] = (),
    ) -> Damage | None:
        """The damage that these masks describe; None if they are all empty.

        Effects with equal masks become one, and many with other masks become a pool. So a
        thousand origins cost a step little more than one does.
        """
        small = [pool for pool in pools if len(pool.faults) <= _MOST_APART // 2]
        pools = [pool for pool in pools if pool not in small]
        masks = _without_repeats([*effects, *(entry for pool in small for entry in pool.apart())])
        if pools or len(masks) > _MOST_APART:
            pools = _pooled(masks, pools)
        return cls(masks, wide, pools) if masks or pools else None


def can_be_pooled(effect: Effect) -> bool:
    """The others are followed with the help of their own masks and true values."""
    special = History.CAPPED | History.WRAPPED
    return effect.state is not State.LOST_TAIL and not effect.history & special


def _by_effect(effects: Iterable[tuple[Effect, Mask]]) -> dict[Effect, Mask]:
    masks: dict[Effect, Mask] = {}
    for effect, mask in effects:
        if mask.any():
            masks[effect] = masks[effect] | mask if effect in masks else mask
    return masks


def _without_repeats(effects: Iterable[tuple[Effect, Mask]]) -> dict[Effect, Mask]:
    masks = _by_effect(effects)
    if len(masks) < 2:
        return masks
    alike: dict[tuple[State, History, bytes], tuple[Effect, Mask]] = {}
    for effect, mask in masks.items():
        key = (effect.state, effect.history, np.packbits(mask).tobytes())
        faults = effect.faults | alike[key][0].faults if key in alike else effect.faults
        alike[key] = (effect._replace(faults=faults), mask)
    return _without_repeats(alike.values()) if len(alike) < len(masks) else masks


def _pooled(masks: dict[Effect, Mask], pools: Sequence[Pool]) -> list[Pool]:
    """The pools, joined by kind, with the effects that fit in them. Those leave `masks`."""
    numbers = Counter(effect[1:] for effect in masks)
    by_kind: dict[object, Pool] = {}

    def join(pool: Pool) -> bool:
        known = by_kind.get(pool.effect[1:])
        if joined := known.joined(pool) if known else pool:
            by_kind[pool.effect[1:]] = joined
        return joined is not None

    crossing = [pool for pool in pools if not join(pool)]
    for effect, mask in list(masks.items()):
        is_wanted = effect[1:] in by_kind or numbers[effect[1:]] > _MOST_APART
        faults = np.array([0, effect.faults], object)
        if is_wanted and can_be_pooled(effect) and join(Pool(effect, mask.astype(np.intp), faults)):
            del masks[effect]
    return [*by_kind.values(), *crossing]


def faults_in(damages: Iterable[Damage | None], *states: State) -> Faults:
    """The faults that leave elements in these states, or else in any but LOST_TAIL."""
    effects = (effect for damage in damages if damage for effect in damage.effects)
    kept = (e for e in effects if (e.state in states if states else e.state is not State.LOST_TAIL))
    return reduce(or_, (effect.faults for effect in kept), 0)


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
