"""What a scan is asked, and what it answers."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from ..errors import UsageError
from ..wording import and_more, counted, some

SHOWN_LOCATIONS = 10


class Kind(StrEnum):
    """The three ways in which a value is not finite."""

    NAN = "nan"
    POS_INF = "+inf"
    NEG_INF = "-inf"

    @property
    def label(self) -> str:
        """As written in a sentence."""
        return _LABELS[self]


_LABELS = {Kind.NAN: "NaN", Kind.POS_INF: "+Inf", Kind.NEG_INF: "-Inf"}
ALL_KINDS = tuple(Kind)


@dataclass(frozen=True, slots=True)
class Counts:
    """How many values of a tensor are NaN, +Inf and -Inf."""

    nan_count: int = 0
    pos_inf_count: int = 0
    neg_inf_count: int = 0
    total_elements: int = 0
    # Where a dict or a module was counted: the names of its tensors that hold any.
    bad_tensors: tuple[str, ...] = field(default=(), kw_only=True, compare=False, repr=False)

    @property
    def total_issues(self) -> int:
        return self.nan_count + self.pos_inf_count + self.neg_inf_count

    @property
    def has_issues(self) -> bool:
        return self.total_issues > 0

    @property
    def only_nan(self) -> bool:
        return 0 < self.nan_count == self.total_issues

    @property
    def only_inf(self) -> bool:
        return self.has_issues and self.nan_count == 0

    @property
    def issue_percentage(self) -> float:
        return 100 * self.total_issues / self.total_elements if self.total_elements else 0.0

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.nan_count + other.nan_count,
            self.pos_inf_count + other.pos_inf_count,
            self.neg_inf_count + other.neg_inf_count,
            self.total_elements + other.total_elements,
        )

    def __str__(self) -> str:
        found = list_kinds(self) or "no NaN or Inf"
        names = f": in {some([*map(repr, self.bad_tensors)])}" if self.bad_tensors else ""
        return f"{found} in {counted(self.total_elements, 'value')} ({percentage(self)}){names}"


class Counted:
    """Gives a report's row the three counts that its JSON has."""

    __slots__ = ()
    counts: Counts

    @property
    def nan_count(self) -> int:
        return self.counts.nan_count

    @property
    def pos_inf_count(self) -> int:
        return self.counts.pos_inf_count

    @property
    def neg_inf_count(self) -> int:
        return self.counts.neg_inf_count


def by_kind(counts: Counts) -> dict[Kind, int]:
    """The three counts, keyed by kind."""
    numbers = (counts.nan_count, counts.pos_inf_count, counts.neg_inf_count)
    return dict(zip(ALL_KINDS, numbers, strict=True))


def list_kinds(counts: Counts) -> str:
    """'2 NaN, 1 -Inf'; empty when there is none."""
    return ", ".join(f"{n:,} {kind.label}" for kind, n in by_kind(counts).items() if n)


def percentage(counts: Counts) -> str:
    """The share of bad values, never rounded to 0% or to 100%."""
    share = counts.issue_percentage
    if 0 < share < 0.01:
        decimals = 1 - int(f"{share:e}".partition("e")[2])
        return f"{share:.{decimals}f}%"
    return ">99.99%" if 99.99 < share < 100 else f"{share:.2f}%"


def format_coordinates(coordinates: Iterable[int]) -> str:
    """'[0, 1, 78]'."""
    return f"[{', '.join(map(str, coordinates))}]"


@dataclass(frozen=True, slots=True)
class Location:
    """Where one bad value lies. `flat_index` counts in C order, whatever the storage."""

    flat_index: int
    coordinates: tuple[int, ...]
    value: float | complex
    kind: Kind

    def __str__(self) -> str:
        return f"{self.kind.label} at {format_coordinates(self.coordinates)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ScanConfig:
    """What `scan` looks for. By default it counts all three kinds and lists no location."""

    check_nan: bool = True
    check_pos_inf: bool = True
    check_neg_inf: bool = True
    detailed_report: bool = False
    fail_fast: bool = False
    max_locations: int | None = 1000
    use_simd: bool = True

    def __post_init__(self) -> None:
        if not checked_kinds(self):
            raise UsageError("this scan would check nothing: turn on at least one check_ option")
        limit = self.max_locations
        if limit is not None and not (hasattr(limit, "__index__") and operator.index(limit) >= 0):
            raise UsageError(f"max_locations is {limit!r}: give a count, or None for all")

    @classmethod
    def nan_only(cls) -> ScanConfig:
        return cls(check_pos_inf=False, check_neg_inf=False)

    @classmethod
    def inf_only(cls) -> ScanConfig:
        return cls(check_nan=False)

    @classmethod
    def fast(cls) -> ScanConfig:
        """Stop at the first bad value."""
        return cls(fail_fast=True)

    @classmethod
    def detailed(cls) -> ScanConfig:
        """List locations too, up to `max_locations`."""
        return cls(detailed_report=True)


def checked_kinds(config: ScanConfig) -> tuple[Kind, ...]:
    switches = (config.check_nan, config.check_pos_inf, config.check_neg_inf)
    return tuple(kind for kind, wanted in zip(ALL_KINDS, switches, strict=True) if wanted)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ScanResult:
    """What `scan` found. Kinds that `config` did not ask for count as zero."""

    counts: Counts
    locations: tuple[Location, ...]
    early_termination: bool
    config: ScanConfig

    @property
    def is_clean(self) -> bool:
        return not self.counts.has_issues

    def issues_by_type(self, kind: Kind | str) -> list[Location]:
        """The listed locations of one kind: "nan", "+inf" or "-inf"."""
        if kind not in ALL_KINDS:
            raise UsageError(f"unknown kind {kind!r}: use 'nan', '+inf' or '-inf'")
        return [location for location in self.locations if location.kind == kind]

    def __str__(self) -> str:
        shown = self.locations[:SHOWN_LOCATIONS]
        lines = [self._headline(), *(f"  {location}" for location in shown)]
        if shown and (more := self.counts.total_issues - len(shown)):
            lines.append(f" {and_more(more)}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def _headline(self) -> str:
        checked = checked_kinds(self.config)
        values = counted(self.counts.total_elements, "value")
        if self.early_termination:
            line = f"stopped at the first bad value: {list_kinds(self.counts)} in {values}"
        elif self.is_clean and checked != ALL_KINDS:
            line = f"no {' or '.join(kind.label for kind in checked)} in {values}"
        else:
            line = str(self.counts)
        skipped = " and ".join(kind.label for kind in ALL_KINDS if kind not in checked)
        return f"{line}; {skipped} not checked" if skipped else line
