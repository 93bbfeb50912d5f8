"""What a trace finds: origins, with their causes and fates, and the record of each node."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

from ...onnx.address import Address, Addressed, Kind
from ...reports.base import Verdict
from ...reports.sets import ROW_BYTES, SetResult
from ...tensors.results import Counted, Counts
from ...wording import some


class Cause(StrEnum):
    """Why a node made NaN, Inf or a wrong number. docs/trace.md defines each."""

    STORED = "stored"
    OVERFLOW = "overflow"
    DIVISION_BY_ZERO = "division_by_zero"
    ZERO_OVER_ZERO = "zero_over_zero"
    DOMAIN = "domain"
    INF_MINUS_INF = "inf_minus_inf"
    ZERO_TIMES_INF = "zero_times_inf"
    INF_OVER_INF = "inf_over_inf"
    MASKED_ROW = "masked_row"
    EMPTY_REDUCTION = "empty_reduction"
    UNDERFLOW = "underflow"
    PRECISION = "precision"
    UNKNOWN = "unknown"


class Fate(StrEnum):
    """What became of an origin's values, worst first. `fates.py` decides it."""

    REACHES_OUTPUT = "reaches_output"
    ABSORBED = "absorbed"
    DORMANT = "dormant"
    MASKED = "masked"


# None is the fate of values that were still on their way when a node failed.
FATE_VERDICTS: dict[Fate | None, Verdict] = {
    Fate.REACHES_OUTPUT: Verdict.NON_FINITE,
    Fate.ABSORBED: Verdict.SUSPECT,
    Fate.DORMANT: Verdict.SUSPECT,
    None: Verdict.INCOMPLETE,
    Fate.MASKED: Verdict.CLEAN,
}


def fate_rank(fate: Fate | None) -> int:
    """A fate's place in the order of severity: 0 for the worst."""
    return list(FATE_VERDICTS).index(fate)


class Diagnosis(NamedTuple):
    """A cause, with the numbers that show it."""

    cause: Cause
    detail: str  # "706² is past 65,504"
    operands: tuple[float, ...] = ()  # of the first bad place, for an elementwise node


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin(Addressed, Counted):
    """A node, input or weight at which NaN, Inf or a wrong number first appears."""

    id: str = ""  # its name, numbered if that repeats
    cause: Cause
    fate: Fate | None = None
    counts: Counts  # of the values born here
    wrong_count: int = 0  # of those that are finite: wrapped, flushed or rounded
    dtype: str
    shape: tuple[int, ...]
    first_place: tuple[int, ...]
    detail: str
    operands: tuple[float, ...]
    pattern: str
    fate_at: Address | None = None  # the node that absorbs or masks it
    outputs: tuple[str, ...] = ()  # those that it spoils
    source: str | None  # the line of the exported program
    cure: str = ""  # advice for this very case, in place of that for its cause

    @property
    def destination(self) -> str:
        """What it spoils, in words."""
        return f"the output{'s' if self.outputs[1:] else ''} {some(self.outputs, 3)}"

    @property
    def moment(self) -> str:
        """When it was made, for a program that runs more than once."""
        return ""

    @property
    def kind(self) -> Kind:
        return self.address.kind

    @property
    def fate_node(self) -> str | None:
        return self.fate_at.name if self.fate_at else None

    @property
    def is_finite(self) -> bool:
        """Whether it makes wrong numbers only, and no NaN or Inf."""
        return bool(self.wrong_count)

    @property
    def overflows_float16(self) -> bool:
        return self.cause is Cause.OVERFLOW and self.dtype == "float16"

    @property
    def is_due_to_float16(self) -> bool:
        """Whether float16's range or rounding is at fault, which `fix` can remove."""
        rounds = self.cause in (Cause.UNDERFLOW, Cause.PRECISION) and self.dtype == "float16"
        return rounds or self.overflows_float16


class Health(StrEnum):
    """The state of a node's outputs, worst first."""

    ORIGIN = "origin"
    NON_FINITE = "non-finite"
    WRONG = "finite but wrong"
    HARMLESS = "harmless NaN or Inf"
    CLEAN = "clean"


@dataclass(frozen=True)  # without slots, which make the many of these slow to pickle
class Record(Addressed):
    """Statistics of one tensor-producing step. `sources` are positions in the same timeline."""

    dtype: str = ""
    shape: tuple[int, ...] = ()
    largest: float = 0.0  # finite magnitude
    limit: float | None = None  # of its dtype, if that is a float
    counts: Counts = Counts()  # noqa: RUF009 (frozen)
    health: Health = Health.CLEAN
    sources: tuple[int, ...] = ()

    @property
    def share_of_limit(self) -> float:
        """How near it comes to its dtype's limit; -1 if it has none."""
        return self.largest / self.limit if self.limit else -1


@dataclass(frozen=True, slots=True)
class Headroom(Addressed):
    """How far a tensor's largest value lies below the limit of the forecast dtype."""

    largest: float
    headroom: float  # how many times it could grow; below 1 it is past the limit


@dataclass(frozen=True, slots=True)
class Flush(Addressed):
    """A tensor of which most non-zero values would round to zero."""

    count: int
    total_elements: int
    largest: float  # of those values


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    """How the tensors of a float32 run would fit the range of a narrower dtype."""

    dtype: str
    headroom: tuple[Headroom, ...]  # least first
    flushed: tuple[Flush, ...]
    saturated: tuple[Address, ...]  # constants past the range

    @property
    def least_headroom(self) -> float:
        return self.headroom[0].headroom if self.headroom else float("inf")


@dataclass(frozen=True, kw_only=True)
class SetTrace(SetResult):
    """The trace of one input set."""

    origins: tuple[Origin, ...]
    primary: Origin | None
    timeline: tuple[Record, ...]
    plain_run_finite: bool | None  # None if the plain run failed
    failure: str | None  # why the strict run stopped early
    forecast: Forecast | None
    has_data: bool  # false if an empty input has left every output empty

    @property
    def has_values(self) -> bool:
        return self.has_data

    @property
    def closeness(self) -> tuple[float, ...]:
        return (-self.forecast.least_headroom,) if self.forecast else ()

    @property
    def finding(self) -> Verdict:
        verdicts = [FATE_VERDICTS[origin.fate] for origin in self.origins]
        if self.failure is not None:
            verdicts.append(Verdict.INCOMPLETE)
        if self.plain_run_finite is False:
            verdicts.append(Verdict.NON_FINITE)
        return max(verdicts, key=lambda verdict: verdict.severity, default=Verdict.CLEAN)

    @property
    def detail_bytes(self) -> int:
        return ROW_BYTES * len(self.timeline)

    def summarised(self) -> Self:
        places = {origin.address for origin in self.origins}
        kept = (replace(one, sources=()) for one in self.timeline if one.address in places)
        return replace(self, timeline=tuple(kept))

    @property
    def parts(self) -> tuple[tuple[int, str], ...]:
        """Where in the timeline the named parts of the run begin. A model's run has none."""
        return ()

    def position_of(self, origin: Origin) -> int:
        """The index of an origin's record in the timeline."""
        return next(i for i, record in enumerate(self.timeline) if record.address == origin.address)

    def nearest_to_its_limit(self) -> int | None:
        """The index of the record that comes closest to overflowing, if there is any."""

        def closeness(position: int) -> tuple[bool, float]:
            record = self.timeline[position]
            return bool(record.sources), record.share_of_limit

        return max(range(len(self.timeline)), key=closeness, default=None)
