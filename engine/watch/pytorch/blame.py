"""Following bad elements back, operator by operator, to those that made them.

Where an operator's tensors were not kept, whole tensors stand in for elements.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ...tensors.results import Kind
from .findings import Finding, Findings
from .ledger import Place, Result
from .reading import Spot, kind_of, number_at, operands_read, rough_spots, spots_in

_PLACES_FOLLOWED = 4  # of each kind, in one result


class Blame:
    """One search. `trail` is the results that it passed through."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._found: dict[object, Finding] = {}
        self._visits: Counter[tuple[int, Kind]] = Counter()
        self._seen: set[tuple[int, Place | None]] = set()
        self.trail: set[int] = set()

    @property
    def found(self) -> list[Finding]:
        """The primary origin first."""
        return sorted(self._found.values(), key=lambda finding: finding.precedence)

    def follow(self, spots: Iterable[Spot], reader: Result | None = None) -> list[Finding]:
        waiting = [(spot, reader) for spot in spots][::-1]
        while waiting:
            spot, reader = waiting.pop()
            if written := self._writer_of(spot, reader):
                result, place = written
                causes = self.explain(result, place, spot.kind)
                waiting += [(cause, result) for cause in reversed(causes)]
        return self.found

    def _writer_of(self, spot: Spot, reader: Result | None) -> tuple[Result, Place | None] | None:
        """The result that holds this element, unless the search ends here."""
        kept, writer, collective = spot.kept, spot.kept.writer, None
        while writer is not None:
            if writer.findings:
                self.trail.add(writer.serial)
                self._found.update((finding.key, finding) for finding in writer.findings)
                return None
            own, place = writer.kept, None
            if writer.operator.is_collective:
                collective, writer = writer, writer.previous
                continue
            if writer.operator.is_uninitialised and not collective:
                self._add(self._findings.outside(spot, reader, writer))
                return None
            if own and spot.place is not None and own.dtype == kept.dtype:
                place = own.place_at(kept.position_of(spot.place))
                if place is None:
                    writer = writer.previous
                    continue
                value = number_at(own, place)
                if not writer.is_bad or (value is not None and kind_of(value) is None):
                    break  # something that we cannot see wrote it since
            if writer.is_bad:
                return writer, place
            writer = writer.previous
        self._add(self._findings.outside(spot, reader, collective))
        return None

    def explain(self, result: Result, place: Place | None, kind: Kind) -> list[Spot]:
        """Enter the result as an origin if it is one. Return the bad elements behind it."""
        self.trail.add(result.serial)
        self._visits[result.serial, kind] += (result.serial, place) not in self._seen
        is_enough = self._visits[result.serial, kind] > _PLACES_FOLLOWED
        if is_enough or (place is not None and (result.serial, place) in self._seen):
            return []
        self._seen.add((result.serial, place))
        stem = result.operator.stem
        spots = [
            spot
            for name, kept, region in operands_read(result, place)
            for spot in (rough_spots(kept) if place is None else spots_in(kept, region))
            if not ("attention" in stem and spot.kind is Kind.NEG_INF and name.startswith("attn_"))
        ]
        nans = [spot for spot in spots if spot.kind is Kind.NAN]
        infinities = [spot for spot in spots if spot.kind is not Kind.NAN]
        if kind is Kind.NAN and nans:
            return nans
        if kind is not Kind.NAN and (infinities or (nans and place is None)):
            return [spot for spot in infinities if spot.kind is kind] or infinities or nans
        if "softmax" in stem and "backward" not in stem:  # where -Inf alone is harmless
            infinities = [spot for spot in infinities if spot.kind is Kind.POS_INF] or infinities
        if result.serial not in self._found:
            self._add(self._findings.born(result, place, kind, infinities))
        return infinities

    def _add(self, finding: Finding) -> None:
        self._found.setdefault(finding.key, finding)
