"""Carries the taints of a node's inputs to its outputs, and finds the bad values that it makes."""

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
from .damage import Flow, Mask, State, Taint, Trail, bad_mask, nan_mask, union
from .dependence import Computation, Masks
from .widening import wide_outputs, with_overflows_undone


class Propagation:
    """`flows` holds what each output inherits, and `born` its elements that are bad anew."""

    def __init__(self, step: Computation, taints: Sequence[Taint | None]) -> None:
        self.step = step
        self._taints = taints
        self._bad = [bad_mask(y) for y in step.y]
        self.nan = [nan_mask(y) for y in step.y]
        self.flows: list[list[tuple[Flow, Mask]]] = [[] for _ in step.y]
        self.absorbed: set[int] = set()  # strands that became wrong numbers here
        self.steering: set[int] = set()  # strands that decided a shape or a place here
        self.left_unread: set[int] = set()  # strands of which a lookup passed over some NaN

        self.born: list[Mask] = []
        self._inherited_nan: list[Mask] = []
        self._inherited_bad: list[Mask] = []

    def carry(self) -> None:
        """Fill `flows` and `born`. It may run the node again, on other values."""
        step = self.step
        self._inherited_nan = self._readers_of(nan_mask)
        self._inherited_bad = self._readers_of(bad_mask)
        self.born = [
            (bad & ~self._inherited_bad[index]) | (self.nan[index] & ~self._inherited_nan[index])
            for index, bad in enumerate(self._bad)
        ]
        carry = {State.LIVE: self._live, State.COVERED: self._covered, State.WRONG: self._wrong}
        capped = {}
        for flow, masks in self._incoming().items():
            if Trail.CAPPED in flow.trail:
                capped[flow] = masks
            elif flow.state is State.FAINT:
                self._faint(flow, masks)
            else:
                if step.steers(masks) and not absorption.expects_inf(step, masks):
                    self.steering |= flow.strands
                carry[flow.state](flow, masks)
        if capped:
            self._capped(capped)

    @cached_property
    def wide(self) -> list[Array] | None:
        return wide_outputs(self.step, self._taints)

    @cached_property
    def _suspect(self) -> Masks:
        return {
            position: union(taint.flows.values())
            for position, taint in enumerate(self._taints)
            if taint is not None
        }

    def taints(self) -> Iterator[Taint | None]:
        """One for each output, once the flows of new origins have been added to `flows`."""
        carried = any(taint is not None and taint.wide is not None for taint in self._taints)
        for index, y in enumerate(self.step.y):
            infinite = self._bad[index] & ~self.nan[index]
            flows = self.flows[index]
            faint = union(mask for flow, mask in flows if flow.state is State.FAINT)
            capped = union(mask for flow, mask in flows if Trail.CAPPED in flow.trail)
            wide = None
            if (faint | (infinite if carried else infinite & self.born[index])).any() and self.wide:
                wide = with_overflows_undone(y, self.wide[index], faint)
            if capped.any():
                wide = capping.with_true_values(
                    y, wide, self.wide[index] if self.wide else None, capped
                )
            yield Taint.of(flows, wide)

    def _incoming(self) -> dict[Flow, dict[int, Mask]]:
        masks: dict[Flow, dict[int, Mask]] = defaultdict(dict)
        for position, taint in enumerate(self._taints):
            for flow, mask in taint.flows.items() if taint else ():
                masks[flow][position] = mask
        return masks

    def _readers_of(self, select: Callable[[Array], Mask]) -> list[Mask]:
        if not any(bad.any() for bad in self._bad):
            return self._bad
        masks = {p: select(self.step.x[p]) for p, taint in enumerate(self._taints) if taint}
        return self.step.readers(_occupied(masks))

    def _live(self, flow: Flow, masks: Masks) -> None:
        x = self.step.x
        onward = flow._replace(trail=flow.trail | _trail_of(self.step))
        nan = _occupied({p: mask & nan_mask(x[p]) for p, mask in masks.items()})
        if nan:
            readers = self.step.readers(nan)
            self._pass_on(onward, readers)
            self._vanish(flow, readers, lambda _: absorption.right_despite_nan(self.step))
            if self.step.has(Trait.LOOKUP) and Trail.COMPUTED not in flow.trail:
                kept = sum(np.count_nonzero(mask) for mask in readers)
                if kept < sum(np.count_nonzero(mask) for mask in nan.values()):
                    self.left_unread |= flow.strands
        for sign in (1, -1):
            for position, mask in masks.items():
                infinite = np.asarray(mask & (x[position] == sign * np.inf) & bad_mask(x[position]))
                if infinite.any():
                    self._infinite(flow, onward, position, infinite, sign)

    def _infinite(self, flow: Flow, onward: Flow, position: int, mask: Mask, sign: int) -> None:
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
                self._pass_on(Flow(flow.strands, State.COVERED), hidden)
        else:
            self._pass_on(onward, readers)

        taint = self._taints[position]
        known = taint is not None and taint.wide is not None and np.isfinite(taint.wide[mask]).any()

        @cache
        def right(index: int) -> Mask:
            if known and self.wide:
                return absorption.right_despite_overflow(
                    step, {position: mask}, flow.trail, step.y[index], self.wide[index]
                )
            return absorption.right_despite_inf(step, {position: mask}, flow.trail)

        capped = readers[0] & capping.capped(step, sign)
        if capped.any():
            self.flows[0].append((capping.as_capped(onward), capped))
            self.absorbed |= flow.strands
        self._vanish(flow, [readers[0] & ~capped, *readers[1:]], right)
        vanished = readers[0] & ~self._bad[0]
        if known and step.is_elementwise and vanished.any() and self.wide:
            tail = vanished & right(0) & absorption.lost_tail(step.y[0], self.wide[0])
            self.flows[0].append((Flow(flow.strands, State.FAINT), tail))

    def _where_it_wins(self, readers: list[Mask], sign: int) -> list[Mask]:
        """A losing infinity counts only where it comes out itself, or has no rival."""
        if not any(bad.any() for bad in self._bad):
            return self._bad
        step, infinity = self.step, sign * np.inf
        data = range(len(step.x)) if step.is_elementwise else step.moved_inputs or [0]
        rivals = step.readers(_occupied({p: np.asarray(step.x[p] != infinity) for p in data}))
        return [
            reader & (~rival | (y == infinity))
            for reader, rival, y in zip(readers, rivals, step.y, strict=True)
        ]

    def _covered(self, flow: Flow, masks: Masks) -> None:
        if not self.step.has(Trait.SATURATES):
            self._pass_on(flow, self.step.readers(masks))

    def _wrong(self, flow: Flow, masks: Masks) -> None:
        step = self.step
        if Trail.BURIED in flow.trail:
            if 0 in masks:
                masks = _occupied({**masks, 0: masks[0] & ~absorption.outweighed(step)})
            if not (step.is_elementwise or step.operator.moves):
                flow = flow._replace(trail=Trail.NONE)
        for index, readers in enumerate(step.readers(masks, suspect=self._suspect)):
            if step.op in ("Add", "Sub"):  # a mask's -Inf plus any number is -Inf
                readers = readers & ~(self._inherited_bad[index] & (step.y[index] == -np.inf))
            if step.op in ("Add", "Sub", "Sum"):
                buried = absorption.buried(step, self._suspect)
                self.flows[index].append((flow._replace(trail=Trail.BURIED), readers & buried))
                readers = readers & ~buried
            self.flows[index].append((flow, readers))
        # A wrong number is blamed for a later origin only if it is the zero that makes it.
        if any(born.any() for born in self.born):
            zeros = _occupied({p: mask & (step.x[p] == 0) for p, mask in masks.items()})
            fails = step.has(Trait.FAILS_AT_ZERO, Trait.CENTRING_NORM, Trait.SCALING_NORM)
            for index, readers in enumerate(step.readers(zeros) if fails else []):
                self.flows[index].append((Flow(flow.strands), readers & self.born[index]))

    def _faint(self, flow: Flow, masks: Masks) -> None:
        """A matrix product or the like adds a tail to other terms, so it is followed no further."""
        step = self.step
        if not (step.is_elementwise or step.operator.moves or step.has(Trait.REDUCTION)):
            return
        for index, readers in enumerate(step.readers(masks)):
            if not (readers.any() and self.wide):
                continue
            y, wide = step.y[index], self.wide[index]
            finite = readers & ~self._bad[index]
            wrong = finite & absorption.magnified(y, wide)
            self._absorb(flow, index, wrong)
            self.flows[index].append((flow, finite & ~wrong & absorption.lost_tail(y, wide)))
            if (spoilt := readers & self.born[index]).any():
                avoidable = ~bad_mask(wide.astype(y.dtype))
                self.flows[index].append((Flow(flow.strands), spoilt & avoidable))

    def _capped(self, incoming: dict[Flow, dict[int, Mask]]) -> None:
        """Judge the node as if the infinities were there, and hold what it really gave to that."""
        step = self.step
        reached = {f: step.readers(masks, suspect=self._suspect) for f, masks in incoming.items()}
        try:
            with_inf = propagate(*capping.uncapped(step, self._taints))
        except ModelError:
            for flow, masks in incoming.items():
                self.steering |= flow.strands if step.steers(masks) else set()
                self._wrong(Flow(flow.strands, State.WRONG), masks)
            return
        self.steering |= with_inf.steering
        for index, (y, would_be) in enumerate(zip(step.y, with_inf.step.y, strict=True)):
            still = capping.stands_for(y, would_be)
            for flow, mask in with_inf.flows[index]:
                is_live = flow.state is State.LIVE
                if is_live:
                    self.flows[index].append((capping.as_capped(flow), mask & still))
                if is_live or flow.state is State.COVERED:
                    mask = mask & self._bad[index]
                self.flows[index].append((flow, mask))
            off = bad_mask(would_be)
            if not is_random(step.node, step.values):
                off = off | absorption.magnified(y, would_be)
            for flow, readers in reached.items():
                self._absorb(flow, index, readers[index] & off & ~still & ~self._bad[index])

    def _absorb(self, flow: Flow, index: int, mask: Mask) -> None:
        if mask.any():
            self.flows[index].append((Flow(flow.strands, State.WRONG), mask))
            self.absorbed |= flow.strands

    def _pass_on(self, flow: Flow, readers: Sequence[Mask]) -> None:
        for index, mask in enumerate(readers):
            self.flows[index].append((flow, mask & self._bad[index]))

    def _vanish(self, flow: Flow, readers: Sequence[Mask], right: Callable[[int], Mask]) -> None:
        if absorption.looks_for_bad_values(self.step, self._taints):
            return
        for index, mask in enumerate(readers):
            finite = mask & ~self._bad[index]
            if finite.any():
                self._absorb(flow, index, finite & ~right(index))


def propagate(step: Computation, taints: Sequence[Taint | None]) -> Propagation:
    """Carry what is known of a step's inputs to its outputs."""
    result = Propagation(step, taints)
    result.carry()
    return result


def _occupied(masks: Masks) -> dict[int, Mask]:
    return {position: np.asarray(mask) for position, mask in masks.items() if mask.any()}


def _trail_of(step: Computation) -> Trail:
    if step.operator.moves:
        return Trail.NONE
    if step.op == "Exp":
        return Trail.EXPONENTIAL
    if step.op == "Sqrt":
        return Trail.POOLED
    return Trail.NONE if step.is_elementwise else Trail.POOLED | Trail.COMPUTED


def _losing_sign(step: Computation, position: int) -> int:
    if step.op == "Clip":
        return (0, -1, 1)[position]
    return step.as_reduced.losing_sign
