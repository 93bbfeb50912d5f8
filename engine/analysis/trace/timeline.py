"""A few statistics for every step, kept in place of its tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...onnx.address import Address, Kind
from ...tensors.detection import survey
from ...tensors.dtypes import Array, dtype_name, float_format
from ...tensors.results import Counts
from .damage import Damage, Faults, State, can_be_bad, faults_in
from .results import Fate, Health, Origin, Record

# Past this many executions of a node, its last record stands for the largest of the rest.
MAX_OCCURRENCES = 32


def surveyed(address: Address, tensors: Sequence[Array]) -> Record:
    """The statistics of the output nearest to its dtype's limit, with the counts of them all."""
    records = [_record(address, tensor) for tensor in tensors]
    if len(records) < 2:
        return records[0] if records else Record(address)
    nearest = max(records, key=lambda record: record.share_of_limit)
    return replace(nearest, counts=sum((record.counts for record in records), Counts()))


def _record(address: Address, x: Array) -> Record:
    counts, largest = survey(x) if can_be_bad(x) else (Counts(total_elements=x.size), 0.0)
    limit = float_format(x.dtype).max if can_be_bad(x) else None
    return Record(address, dtype_name(x.dtype), x.shape, largest, limit, counts)


class _Entry(NamedTuple):
    record: Record
    sources: tuple[int, ...]
    non_finite: Faults  # the faults that make its outputs NaN or Inf
    wrong: Faults  # those that make them finite but wrong

    def interest(self) -> tuple[bool, bool, float]:
        return bool(self.non_finite), bool(self.wrong), self.record.largest

    def health(self, harmful: Faults) -> Health:
        if self.non_finite & harmful:
            return Health.NON_FINITE
        if self.wrong & harmful:
            return Health.WRONG
        return Health.HARMLESS if self.non_finite else Health.CLEAN


class Timeline:
    """The records of a run in order. A long loop keeps only its first iterations and its worst."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._latest: dict[tuple[Kind, str], int] = {}

    def add(
        self,
        record: Record,
        sources: Iterable[int],
        damages: Sequence[Damage | None],
        is_origin: bool,
    ) -> int:
        """Enter a step, and return the position of the record that stands for it."""
        non_finite = wrong = 0
        if any(damages):
            non_finite, wrong = (
                faults_in(damages, state) for state in (State.NON_FINITE, State.WRONG)
            )
        entry = _Entry(record, tuple(dict.fromkeys(sources)), non_finite, wrong)
        key = record.address.identity
        if record.address.occurrence < MAX_OCCURRENCES or is_origin:
            if not is_origin:
                self._latest[key] = len(self._entries)
            self._entries.append(entry)
            return len(self._entries) - 1
        position = self._latest[key]
        self._entries[position] = max(self._entries[position], entry, key=_Entry.interest)
        return position

    def records(self, origins: Sequence[Origin], harmful: Faults) -> tuple[Record, ...]:
        """The records with their health, which is known only once the fates are."""
        culprits = {origin.address for origin in origins if origin.fate is not Fate.MASKED}
        return tuple(
            replace(
                entry.record,
                sources=entry.sources,
                health=Health.ORIGIN if entry.record.address in culprits else entry.health(harmful),
            )
            for entry in self._entries
        )
