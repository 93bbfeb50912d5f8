"""Carrying the damage of a node's inputs to its outputs, and finding the new bad values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from ...errors import ModelError
from ...execution.backend import is_random
from ...onnx.traits import Trait
from ...tensors.dtypes import Array
from . import absorption, capping
from .damage import Damage, Effect, Faults, History, Mask, Pool, State, bad_mask, nan_mask, union
from .dependence import Computation, Masks
from .weights import bad_learnt, with_finite_learnt
from .widening import wide_outputs, with_overflows_undone


class NodeDamage:
    """What one step does with the bad and wrong values that it is given.

    `effects` holds what each output inherits, and `born` the elements that this step made bad.
    """

    def __init__(self, step: Computation, damages: Sequence[Damage | None]) -> None:
        self.step = step
        self._damages = damages
        self._bad = [bad_mask(y) for y in step.y]
        self.nan = [nan_mask(y) for y in step.y]
        self.effects: list[list[tuple[Effect, Mask]]] = [[] for _ in step.y]
        self.pools: list[list[Pool]] = [[] for _ in step.y]
        self.exact: Array | None = None  # an integer output as it would be without wrapping
        self.made_wrong: Faults = 0  # faults that became wrong numbers here
        self.steering: Faults = 0  # faults that decided a shape or a place here
        self.left_unread: Faults = 0  # faults of which a lookup passed over some NaN

        self.born: list[Mask] = []
        self._inherited_nan: list[Mask] = []
        self._inherited_bad: list[Mask] = []

    def carry(self) -> None:
        """Fill `effects` and `born`. It may run the node again, on other values."""
        step = self.step
        self._inherited_nan = self._readers_of(nan_mask)
        self._inherited_bad = self._readers_of(bad_mask)
        self.born = [
            (bad & ~self._inherited_bad[index]) | (self.nan[index] & ~self._inherited_nan[index])
            for index, bad in enumerate(self._bad)
        ]
        if any(self._damages) and bad_learnt(step.node):
            self._blame_learnt()
        carry = {
            State.NON_FINITE: self._non_finite,
            State.UNDER_NAN: self._under_nan,
            State.WRONG: self._wrong,
        }
        capped = {}
        for effect, masks in self._incoming().items():
            if History.CAPPED in effect.history:
                capped[effect] = masks
            elif effect.state is State.LOST_TAIL:
                self._lost_tail(effect, masks)
            else:
                if step.steers(masks) and not absorption.expects_inf(step, masks):
                    self.steering |= effect.faults
                carry[effect.state](effect, masks)
        if capped:
            self._capped(capped)

    def _blame_learnt(self) -> None:
        """What is bad only through the node's own attributes is born here, not inherited."""
        sound = self.step.rerun({}, with_finite_learnt(self.step.node))
        for index, y in enumerate(sound):
            own = self._bad[index] & ~bad_mask(y)
            self.born[index], self._bad[index] = self.born[index] | own, self._bad[index] & ~own

    @cached_property
    def wide(self) -> list[Array] | None:
        return wide_outputs(self.step, self._damages)

    @cached_property
    def _affected(self) -> Masks:
        return {
            position: union(damage.effects.values())
            for position, damage in enumerate(self._damages)
            if damage is not None
        }

    def damages(self) -> Iterator[Damage | None]:
        """The damage of each output. Call it once the new origins are in `effects`."""
        carried = any(damage is not None and damage.wide is not None for damage in self._damages)
        for index, y in enumerate(self.step.y):
            infinite = self._bad[index] & ~self.nan[index]
            effects = self.effects[index]
            tail = union(mask for effect, mask in effects if effect.state is State.LOST_TAIL)
            capped = union(mask for effect, mask in effects if History.CAPPED in effect.history)
            wide = None if index else self.exact
            if (tail | (infinite if carried else infinite & self.born[index])).any() and self.wide:
                wide = with_overflows_undone(y, self.wide[index], tail)
            if capped.any():
                wide = capping.with_true_values(
                    y, wide, self.wide[index] if self.wide else None, capped
                )
            yield Damage.of(effects, wide, self.pools[index])

    def _incoming(self) -> dict[Effect, dict[int, Mask]]:
        masks: dict[Effect, dict[int, Mask]] = defaultdict(dict)
        for position, damage in enumerate(self._damages):
            for effect, mask in damage.effects.items() if damage else ():
                masks[effect][position] = mask
        return masks

    def _readers_of(self, select: Callable[[Array], Mask]) -> list[Mask]:
        if not any(bad.any() for bad in self._bad):
            return self._bad
        masks = {p: select(self.step.x[p]) for p, damage in enumerate(self._damages) if damage}
        return self.step.readers(_non_empty(masks))

    def _non_finite(self, effect: Effect, masks: Masks) -> None:
        """Carry the NaN and the infinities of one effect."""
        x = self.step.x
        onward = effect._replace(history=effect.history | _history_of(self.step))
        nan = _non_empty({p: mask & nan_mask(x[p]) for p, mask in masks.items()})
        if nan:
            readers = self.step.readers(nan)
            self._pass_on(onward, readers)
            self._judge_finite_readers(
                effect, readers, lambda _: absorption.right_despite_nan(self.step)
            )
            if self.step.has(Trait.LOOKUP) and History.COMPUTED not in effect.history:
                kept = sum(np.count_nonzero(mask) for mask in readers)
                if kept < sum(np.count_nonzero(mask) for mask in nan.values()):
                    self.left_unread |= effect.faults
        for sign in (1, -1):
            for position, mask in masks.items():
                infinite = np.asarray(mask & (x[position] == sign * np.inf) & bad_mask(x[position]))
                if infinite.any():
                    self._infinite(effect, onward, position, infinite, sign)

    def _infinite(
        self, effect: Effect, onward: Effect, position: int, mask: Mask, sign: int
    ) -> None:
        """Carry the infinities of one sign in one input."""
        step = self.step
        readers = step.readers({position: mask})
        if _losing_sign(step, position) == sign:
            self._pass_on(onward, self._where_it_wins(readers, sign))
        elif sign < 0:
            covered = self._inherited_nan
            if step.has(Trait.FUSED_SOFTMAX) and any(born.any() for born in self.born):
                covered = [a | b for a, b in zip(covered, step.nan_without_infinities, strict=True)]
            self._pass_on(onward, [r & ~c for r, c in zip(readers, covered, strict=True)])
            hidden = [r & c for r, c in zip(readers, covered, strict=True)]
            if not step.has(Trait.SATURATES, Trait.ATTENTION):
                self._pass_on(Effect(effect.faults, State.UNDER_NAN), hidden)
        else:
            self._pass_on(onward, readers)

        damage = self._damages[position]
        is_known = (
            damage is not None and damage.wide is not None and np.isfinite(damage.wide[mask]).any()
        )

        @cache
        def right(index: int) -> Mask:
            if is_known and self.wide:
                return absorption.right_despite_overflow(
                    step, {position: mask}, effect.history, step.y[index], self.wide[index]
                )
            return absorption.right_despite_inf(step, {position: mask}, effect.history)

        capped = readers[0] & capping.capped(step, sign)
        if capped.any():
            self.effects[0].append((capping.as_capped(onward), capped))
            self.made_wrong |= effect.faults
        self._judge_finite_readers(effect, [readers[0] & ~capped, *readers[1:]], right)
        vanished = readers[0] & ~self._bad[0]
        if is_known and step.is_elementwise and vanished.any() and self.wide:
            tail = vanished & right(0) & absorption.lost_tail(step.y[0], self.wide[0])
            self.effects[0].append((Effect(effect.faults, State.LOST_TAIL), tail))

    def _where_it_wins(self, readers: list[Mask], sign: int) -> list[Mask]:
        """The readers in which an infinity that usually loses, as -Inf does in Max, has a part.

        They are those that give that infinity themselves, or have no other operand.
        """
        if not any(bad.any() for bad in self._bad):
            return self._bad
        step, infinity = self.step, sign * np.inf
        data = range(len(step.x)) if step.is_elementwise else step.moved_inputs or [0]
        rivals = step.readers(_non_empty({p: np.asarray(step.x[p] != infinity) for p in data}))
        return [
            reader & (~rival | (y == infinity))
            for reader, rival, y in zip(readers, rivals, step.y, strict=True)
        ]

    def _under_nan(self, effect: Effect, masks: Masks) -> None:
        if not self.step.has(Trait.SATURATES):
            self._pass_on(effect, self.step.readers(masks))

    def _wrong(self, effect: Effect, masks: Masks) -> None:
        """Carry finite, wrong numbers to all that read them, unless a mask outweighs them."""
        step = self.step
        if History.MASKED_SCORE in effect.history:
            if 0 in masks:
                masks = _non_empty({**masks, 0: masks[0] & ~absorption.outweighed(step)})
            if not (step.is_elementwise or step.operator.moves):
                effect = effect._replace(history=History.NONE)
        for index, readers in enumerate(step.readers(masks, affected=self._affected)):
            if step.op in ("Add", "Sub"):  # a mask's -Inf plus any number is -Inf
                readers = readers & ~(self._inherited_bad[index] & (step.y[index] == -np.inf))
            if step.op in ("Add", "Sub", "Sum"):
                masked_scores = absorption.masked_scores(step, self._affected)
                self.effects[index].append(
                    (effect._replace(history=History.MASKED_SCORE), readers & masked_scores)
                )
                readers = readers & ~masked_scores
            self.effects[index].append((effect, readers))
        # A wrong number is blamed for a later origin only if it is the zero that makes it.
        if any(born.any() for born in self.born):
            zeros = _non_empty({p: mask & (step.x[p] == 0) for p, mask in masks.items()})
            fails = step.has(Trait.FAILS_AT_ZERO, Trait.CENTRING_NORM, Trait.SCALING_NORM)
            for index, readers in enumerate(step.readers(zeros) if fails else []):
                self.effects[index].append((Effect(effect.faults), readers & self.born[index]))

    def _lost_tail(self, effect: Effect, masks: Masks) -> None:
        """Follow a small error until a node magnifies it.

        A matrix product or the like adds it to other terms, so there it is dropped.
        """
        step = self.step
        if not (step.is_elementwise or step.operator.moves or step.has(Trait.REDUCTION)):
            return
        for index, readers in enumerate(step.readers(masks)):
            if not (readers.any() and self.wide):
                continue
            y, wide = step.y[index], self.wide[index]
            finite = readers & ~self._bad[index]
            wrong = finite & absorption.magnified(y, wide)
            self._absorb(effect, index, wrong)
            self.effects[index].append((effect, finite & ~wrong & absorption.lost_tail(y, wide)))
            if (born_here := readers & self.born[index]).any():
                avoidable = ~bad_mask(wide.astype(y.dtype))
                self.effects[index].append((Effect(effect.faults), born_here & avoidable))

    def _capped(self, incoming: dict[Effect, dict[int, Mask]]) -> None:
        """Follow capped infinities: run the node with real ones, and compare the two results."""
        step = self.step
        reached = {e: step.readers(masks, affected=self._affected) for e, masks in incoming.items()}
        try:
            with_inf = propagate(*capping.uncapped(step, self._damages))
        except ModelError:
            for effect, masks in incoming.items():
                self.steering |= effect.faults if step.steers(masks) else 0
                self._wrong(Effect(effect.faults, State.WRONG), masks)
            return
        self.steering |= with_inf.steering
        for index, (y, would_be) in enumerate(zip(step.y, with_inf.step.y, strict=True)):
            still = capping.stands_for(y, would_be)
            for effect, mask in with_inf.effects[index]:
                is_non_finite = effect.state is State.NON_FINITE
                if is_non_finite:
                    self.effects[index].append((capping.as_capped(effect), mask & still))
                if is_non_finite or effect.state is State.UNDER_NAN:
                    mask = mask & self._bad[index]
                self.effects[index].append((effect, mask))
            off = bad_mask(would_be)
            if not is_random(step.node, step.values):
                off = off | absorption.magnified(y, would_be)
            for effect, readers in reached.items():
                self._absorb(effect, index, readers[index] & off & ~still & ~self._bad[index])

    def _absorb(self, effect: Effect, index: int, mask: Mask) -> None:
        if mask.any():
            self.effects[index].append((Effect(effect.faults, State.WRONG), mask))
            self.made_wrong |= effect.faults

    def _pass_on(self, effect: Effect, readers: Sequence[Mask]) -> None:
        """Give the effect to the readers that are themselves NaN or Inf."""
        for index, mask in enumerate(readers):
            self.effects[index].append((effect, mask & self._bad[index]))

    def _judge_finite_readers(
        self, effect: Effect, readers: Sequence[Mask], right: Callable[[int], Mask]
    ) -> None:
        """Mark as wrong the finite elements that read a bad value, unless `right` excuses them."""
        if absorption.looks_for_bad_values(self.step, self._damages):
            return
        for index, mask in enumerate(readers):
            finite = mask & ~self._bad[index]
            if finite.any():
                self._absorb(effect, index, finite & ~right(index))


def propagate(step: Computation, damages: Sequence[Damage | None]) -> NodeDamage:
    """Carry what is known of a step's inputs to its outputs."""
    result = NodeDamage(step, damages)
    result.carry()
    return result


def _non_empty(masks: Masks) -> dict[int, Mask]:
    return {position: np.asarray(mask) for position, mask in masks.items() if mask.any()}


def _history_of(step: Computation) -> History:
    if step.operator.moves:
        return History.NONE
    if step.op == "Exp":
        return History.EXPONENTIAL
    if step.op == "Sqrt":
        return History.IN_A_NORM
    return History.NONE if step.is_elementwise else History.IN_A_NORM | History.COMPUTED


def _losing_sign(step: Computation, position: int) -> int:
    if step.op == "Clip":
        return (0, -1, 1)[position]
    return step.as_reduced.losing_sign
