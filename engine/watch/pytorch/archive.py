"""What outlives a step: the origins of its bad values, and its peaks. Its tensors are let go."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from ...analysis.trace import text
from ...analysis.trace.results import Cause, Fate
from ...onnx.address import Kind
from ..results import Phase, StepPeaks, WatchOrigin
from .blame import Blame
from .findings import Finding, Findings, Step, address_of
from .ledger import KEPT_BYTES, Result, kinds_between

HISTORY_STEPS = 200
_MOST_ORIGINS = 100
_MOST_CARRIED = 4  # findings that one tensor takes into later steps
_WITH_EVIDENCE = 4  # findings of earlier steps that keep their tensors
_DIVIDERS = ("div", "reciprocal", "rsqrt", "pow", "addcdiv")


class Archive:
    def __init__(self) -> None:
        self.history: deque[StepPeaks] = deque(maxlen=HISTORY_STEPS)
        self.masks: dict[object, Finding] = {}
        self._harmless: dict[object, WatchOrigin] = {}  # the first from each line
        self._with_evidence: deque[Finding] = deque()

    @property
    def origins(self) -> list[WatchOrigin]:
        """Those that have done no harm."""
        return list(self._harmless.values())

    def add_peaks(self, peaks: StepPeaks) -> None:
        if self.history and self.history[-1].step == peaks.step:
            pairs = zip(self.history.pop()[1:], peaks[1:], strict=True)
            larger = (max((x for x in pair if x is not None), default=None) for pair in pairs)
            peaks = StepPeaks(peaks.step, *larger)
        self.history.append(peaks)

    def close(self, step: Step, findings: Findings) -> None:
        """Give each bad result its origins, so that it no longer needs its operands."""
        born: dict[object, Finding] = {}
        ends: dict[object, Result] = {}
        notable = [one for one in step.results if one.may_be_bad]
        for result in notable:
            found = list(result.previous.findings or ()) if result.previous else []
            if result.is_bad:
                own = _origins_of(result, findings)
                found = own + [one for one in found if one not in own]
                is_by_product = result.index > 0 and result.moment.phase is Phase.FORWARD
                for one in own:
                    if not is_by_product and one.step in (step, None):
                        born.setdefault(one.key, one)
                    if result.successor is not None:
                        ends.setdefault(one.key, result.successor)
            result.findings = tuple(found[:_MOST_CARRIED])
        for result in notable:
            result.previous = result.successor = None
        for finding in born.values():
            self._list(finding, ends.get(finding.key), step.is_scaled)
        self._keep_evidence(step, {one for r in notable for one in r.findings or ()})

    def _list(self, finding: Finding, end: Result | None, is_scaled: bool) -> None:
        origin = finding.origin
        is_skipped = is_scaled and origin.phase is not Phase.FORWARD
        is_routine = is_skipped and (origin.cause is Cause.OVERFLOW or origin.is_remote)
        if is_routine or finding.precedence[0] in (1, 3) or len(self._harmless) >= _MOST_ORIGINS:
            return
        fate = Fate.MASKED
        is_computed = origin.kind is Kind.NODE and origin.cause is not Cause.STORED
        if origin.cause is Cause.OVERFLOW and end and end.operator.stem in _DIVIDERS:
            fate = Fate.ABSORBED
        elif is_computed and end is None and not finding.looks_like_mask:
            fate = Fate.DORMANT
        key = origin.name, origin.module, origin.source, origin.cause
        fate_at = address_of(end) if end else None
        self._harmless.setdefault(key, replace(origin, fate=fate, fate_at=fate_at))

    def _keep_evidence(self, step: Step, findings: set[Finding]) -> None:
        """A bad gradient may wait for several steps before the optimiser applies it."""
        fresh = sorted((one for one in findings if one.step is step), key=lambda x: x.precedence)
        for finding in fresh:
            held = [x for _, x, _ in finding.tensors] + [x.tensor for x in step.inputs.values()]
            size = sum(x.nbytes for x in held if x is not None)
            if finding is fresh[0] and size <= KEPT_BYTES // _WITH_EVIDENCE:
                finding.tensors = [(name, x.clone(), role) for name, x, role in finding.tensors]
                step.copied_inputs = step.input_arrays()
                self._with_evidence.append(finding)
            else:
                finding.tensors, finding.step = [], None
        while len(self._with_evidence) > _WITH_EVIDENCE:
            oldest = self._with_evidence.popleft()
            oldest.tensors, oldest.step = [], None


def doubts(origins: list[WatchOrigin]) -> list[str]:
    """Warnings on the origins that did no harm, and yet are not known to be harmless."""
    notes = []
    for origin in origins:
        what = f"{text.action(origin)} in {origin.moment} ({origin.source})"
        if origin.fate is Fate.ABSORBED:
            notes.append(f"{what}, and a division turns that into zeros, which may be wrong")
        elif origin.fate is Fate.DORMANT:
            notes.append(f"{what}, but that reached no loss, weight or module's output")
    return notes


def _origins_of(result: Result, findings: Findings) -> list[Finding]:
    blame = Blame(findings)
    for kind in kinds_between(result.low, result.high):
        blame.follow(blame.explain(result, None, kind), result)
    return blame.found
