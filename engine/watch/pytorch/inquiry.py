"""Checks of the tensors that must be finite, and the report on the first that is not."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...tensors.results import Kind
from ..report import WatchReport, report_of
from ..results import Captured, Harm, Phase, StepPeaks, Watched, WatchOrigin
from ..sites import site_of
from . import advice, leaks, tensors
from .archive import Archive, doubts
from .blame import Blame
from .clock import Clock
from .findings import Finding, Findings, Step
from .ledger import Kept, Moment, Result, kinds_between
from .names import Names
from .reading import Spot, spots_in
from .recorder import Recorder
from .reporting import harmful_origins, numbered, with_timeline
from .tensors import Masks, Tensor, extremes, floats

MASKED = (Kind.NEG_INF,)
INFINITE = (Kind.POS_INF, Kind.NEG_INF)
_MOST_FOLLOWED = 4  # bad tensors, of those that one check finds
_MOST_READS = 5  # lines
_MOST_CAPTURED = 3  # origins whose tensors a report holds


class Check(NamedTuple):
    """A tensor that must be finite."""

    victim: str
    kept: Kept
    moment: Moment
    allows: tuple[Kind, ...]  # if the program put them there on purpose
    applies: Callable[[], object] | None  # asked only if it is bad


class Inquiry:
    """Queues checks, reads them back together, and follows a failed one to its origin."""

    def __init__(self, recorder: Recorder, clock: Clock, names: Names, late_start: int) -> None:
        """`late_start` is the first step watched, or 0 if none came before it."""
        self._late_start = late_start
        self._reads: dict[str | None, WatchOrigin] = {}  # by the line that reads their NaN
        self._frozen = ""  # a warning
        self._recorder, self._clock, self._names = recorder, clock, names
        self.archive = Archive()
        self.step = Step(clock.step, recorder.results)
        self.masks = Masks()
        self.has_deferred = False
        self._checks: list[Check] = []
        self._extremes: list[Tensor] = []
        self._unclosed: list[Step] = []  # until they are read back

    def require(
        self,
        tensor: Tensor,
        victim: str,
        phase: Phase,
        allows: tuple[Kind, ...] = (),
        applies: Callable[[], object] | None = None,
    ) -> None:
        """Queue a check. The tensor itself is read, since unseen code may have written it."""
        if (x := floats(tensor)) is None:
            return
        if x.device.type not in tensors.IMMEDIATE_DEVICES:
            self.has_deferred = True
        elif tensors.is_surely_finite(x):
            return
        step = self._clock.step - (phase is not Phase.FORWARD)
        moment = Moment(max(step, 0), phase, site_of(sys._getframe()))
        if self.must_wait:
            kept = self._recorder.keep(x)
        else:  # it is judged at once, while the program holds it anyway
            kept = Kept(x, self._recorder.writer_of(x))
            kept.tensor = x.detach()
        self._checks.append(Check(victim, kept, moment, allows, applies))
        self._extremes += extremes(x)

    def require_last_loss(self) -> None:
        """Queue a check of the last loss, if no backward pass has followed it."""
        loss = next((one for one in reversed(self.step.results) if one.is_loss), None)
        if loss is None or loss.successor or loss.moment.step < self._clock.step:
            return
        if loss.kept is not None and loss.kept.tensor is not None:  # so it may be bad
            loss.kept.writer = loss
            self._checks.append(Check("the loss", loss.kept, loss.moment, MASKED, None))
            self._extremes += extremes(loss.kept.tensor)

    def blame_for(self, bad: list[Tensor]) -> Blame | None:
        """The search for these tensors' origin, made at once; None if that is only a mask."""
        if not bad:
            return None
        self._recorder.settle()
        now = Moment(self._clock.step, Phase.FORWARD, site_of(sys._getframe()))
        blame = Blame(self._findings(self.step, now))
        for x in bad[:_MOST_FOLLOWED]:
            kept = Kept(x, self._recorder.writer_of(x))
            kept.tensor = x.detach()
            blame.follow(spots_in(kept))
        return None if all(one.is_filler for one in blame.found) else blame

    def note_read(self, x: Tensor) -> None:
        """A NaN leaves PyTorch as a Python number, and what it does there cannot be seen."""
        site = site_of(sys._getframe())
        is_new = site.source not in self._reads and len(self._reads) < _MOST_READS
        if is_new and (blame := self.blame_for([x])):
            self._reads[site.source] = blame.found[0].origin

    @property
    def must_wait(self) -> bool:
        """Whether reading now would stall a device."""
        return self.has_deferred or bool(self._recorder.pending)

    def settle(self) -> tuple[Harm, Blame] | None:
        """Read back all that waits. The first harm, with the search for its origin."""
        checks, self._checks, scalars, self._extremes = self._checks, [], self._extremes, []
        self.has_deferred = False
        values = self._recorder.settle(scalars) if scalars or self._recorder.pending else []
        failed: list[Check] = []
        blame = None
        for i, check in enumerate(checks):
            kinds = kinds_between(*values[2 * i : 2 * i + 2])
            is_later = failed and check.moment[:2] != failed[0].moment[:2]
            if not kinds or is_later or (check.applies and not check.applies()):
                continue
            if len(failed) >= _MOST_FOLLOWED and not set(kinds) <= set(check.allows):
                failed.append(check)
                continue
            findings = self._findings(self._step_of(check), check.moment)
            spots = spots_in(check.kept) or [Spot(check.kept, kind, None) for kind in kinds]
            if set(kinds) <= set(check.allows) and _is_meant(Blame(findings).follow(spots), check):
                if check.allows is INFINITE and check.kept.tensor is not None:  # a buffer
                    self.masks.add(check.kept.tensor)
                continue
            failed.append(check)
            blame = blame or Blame(findings)
            blame.follow(spots)
        if blame is not None:
            victims = tuple(dict.fromkeys(check.victim for check in failed))
            return Harm(victims, failed[0].moment.step), blame
        self._recorder.keeper.release(*(check.kept for check in checks))
        self._close_settled()
        return None

    def _step_of(self, check: Check) -> Step:
        return next((x for x in self._unclosed if x.number >= check.moment.step), self.step)

    def end_step(self, following: int) -> None:
        self._unclosed.append(self.step)
        self._recorder.results = []
        self._recorder.writers.prune()
        self.step = Step(following, self._recorder.results)
        if not self.must_wait:
            self._close_settled()

    @property
    def backlog(self) -> int:
        """How many ended steps wait to be read back."""
        return len(self._unclosed)

    def _close_settled(self) -> None:
        while self._unclosed:
            step = self._unclosed.pop(0)
            if step.results:
                self.archive.add_peaks(_peaks(step))
                findings = self._findings(step, step.results[-1].moment, self.archive.masks)
                self.archive.close(step, findings)
            spoilt = {}
            for result in step.results:
                if result.arguments is not None:
                    self._recorder.forget_call(result)
                    if result.moment.optimiser is not None:
                        spoilt[id(result.moment.optimiser)] = result.moment
            for moment in spoilt.values():
                self._frozen = self._frozen or leaks.frozen_weights(moment, self._names)
            self._recorder.keeper.release(*step.inputs.values())
            step.inputs = {}

    def _findings(
        self, step: Step, now: Moment, masks: dict[object, Finding] | None = None
    ) -> Findings:
        return Findings(self._names, step, now, self._clock.saw_compiled, masks, self._late_start)

    def report(self, seen: Watched, step: Step, blame: Blame | None = None) -> WatchReport:
        """`seen` with its origins, and the timeline of the primary one's step, or of `step`."""
        found = blame.found if blame else []
        harmful = harmful_origins(found, seen.harm) if found and seen.harm else []
        sites = {(one.name, one.module, one.source) for one in harmful}
        others = [x for x in self.archive.origins if (x.name, x.module, x.source) not in sites]
        step = (found[0].step or Step(0, [])) if found else step
        for one in (*self._unclosed, self.step):
            if one.results:
                self.archive.add_peaks(_peaks(one))
        if harmful:
            passed = [x for x in step.results if blame and x.serial in blame.trail]
            cure = advice.in_context(found[0], passed, self.archive.history)
            harmful[0] = replace(harmful[0], cure=cure or harmful[0].cure)
        origins = numbered([*harmful, *others])
        read = {(one.name, one.source) for one in self._reads.values()}
        doubtful = [x for x in others if not (self._frozen and x.phase is Phase.OPTIMISER)]
        doubtful = [x for x in doubtful if (x.name, x.source) not in read]
        notes = [leaks.nan_read(*one) for one in self._reads.items()]
        notes += [self._frozen, *leaks.always_skipped(seen, others)]
        watched = replace(
            seen,
            origins=origins,
            primary=origins[0] if harmful else None,
            history=tuple(self.archive.history),
            warnings=(*seen.warnings, *filter(None, notes), *doubts(doubtful)),
        )
        captured = Captured(
            {one.origin.address: one.fetched() for one in found[:_MOST_CAPTURED]},
            step.input_arrays() if found else {},
        )
        watched = with_timeline(watched, step.results, blame.trail if blame else ())
        return report_of(watched, captured, self._recorder.device)


def _is_meant(found: list[Finding], check: Check) -> bool:
    """Whether these infinities are a mask's, or a starting value such as a running minimum's."""
    own = check.kept.writer and check.kept.writer.serial
    return all(one.is_filler or (one.looks_like_mask and one.key != own) for one in found)


def _peaks(step: Step) -> StepPeaks:
    def largest(some: list[Result]) -> float | None:
        finite = (one for one in some if one.is_measured and not one.is_bad)
        return max((max(-one.low, one.high) for one in finite), default=None)

    results = step.results
    forward = step.activations or [one for one in results if one.moment.phase is Phase.FORWARD]
    backward = step.gradients or [one for one in results if one.moment.phase is Phase.BACKWARD]
    return StepPeaks(step.number, largest(forward), largest(backward))
