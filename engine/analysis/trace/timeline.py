"""A few statistics for every step, kept in place of its tensors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ...onnx.address import Address, Kind
from ...tensors.detection import survey
from ...tensors.dtypes import Array, dtype_name, float_format
from ...tensors.results import Counts
from .damage import State, Taint, can_be_bad
from .results import Fate, Health, Origin, Record

# Past this many executions of a node, its last record stands for the largest of the rest.
MAX_OCCURRENCES = 32


@dataclass(frozen=True, slots=True)
class Survey:
    """Of a step's outputs, the one nearest to its dtype's limit, with the counts of them all."""

    dtype: str = ""
    shape: tuple[int, ...] = ()
    largest: float = 0.0
    limit: float | None = None
    counts: Counts = Counts()  # noqa: RUF009 (frozen)

    @classmethod
    def of(cls, tensors: Sequence[Array]) -> Survey:
        surveys = [cls._of_one(tensor) for tensor in tensors]
        if len(surveys) < 2:
            return surveys[0] if surveys else cls()
        nearest = max(surveys, key=lambda one: one.largest / one.limit if one.limit else -1)
        return replace(nearest, counts=sum((one.counts for one in surveys), Counts()))

    @classmethod
    def _of_one(cls, tensor: Array) -> Survey:
        if not can_be_bad(tensor):
            return cls(dtype_name(tensor.dtype), tensor.shape, counts=Counts(0, 0, 0, tensor.size))
        counts, largest = survey(tensor)
        limit = float_format(tensor.dtype).max
        return cls(dtype_name(tensor.dtype), tensor.shape, largest, limit, counts)


@dataclass(slots=True)
class _Entry:
    address: Address
    found: Survey
    sources: tuple[int, ...]
    live: frozenset[int]
    wrong: frozenset[int]


class Timeline:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._latest: dict[tuple[Kind, str], int] = {}

    def add(
        self,
        address: Address,
        found: Survey,
        sources: Iterable[int] = (),
        taints: Iterable[Taint | None] = (),
        *,
        is_origin: bool = False,
    ) -> int:
        """The position of the record that stands for this step."""
        live: frozenset[int] = frozenset()
        wrong: frozenset[int] = frozenset()
        for taint in filter(None, taints):
            live |= taint.strands(State.LIVE)
            wrong |= taint.strands(State.WRONG)
        sources = tuple(dict.fromkeys(sources))
        entry = _Entry(address, found, sources, live, wrong)
        key = address.identity
        if address.occurrence < MAX_OCCURRENCES or is_origin:
            self._entries.append(entry)
            position = len(self._entries) - 1
            if address.occurrence < MAX_OCCURRENCES and not is_origin:
                self._latest[key] = position
            return position
        position = self._latest[key]
        if _weight(entry) > _weight(self._entries[position]):
            self._entries[position] = entry
        return position

    def records(self, origins: Sequence[Origin], harmful: Collection[int]) -> tuple[Record, ...]:
        """Only now is it known which strands did harm."""
        culprits = {origin.address for origin in origins if origin.fate is not Fate.MASKED}
        return tuple(
            Record(
                address=entry.address,
                dtype=entry.found.dtype,
                shape=entry.found.shape,
                largest=entry.found.largest,
                limit=entry.found.limit,
                counts=entry.found.counts,
                health=Health.ORIGIN if entry.address in culprits else _health(entry, harmful),
                sources=entry.sources,
            )
            for entry in self._entries
        )


def _weight(entry: _Entry) -> tuple[bool, bool, float]:
    return bool(entry.live), bool(entry.wrong), entry.found.largest


def _health(entry: _Entry, harmful: Collection[int]) -> Health:
    if not entry.live.isdisjoint(harmful):
        return Health.NON_FINITE
    if not entry.wrong.isdisjoint(harmful):
        return Health.WRONG
    return Health.HARMLESS if entry.live else Health.CLEAN
