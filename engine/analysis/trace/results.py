"""What a trace finds: origins, with their causes and fates, and the record of each node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from nanscope.engine.reports.base import Verdict
from nanscope.engine.tensors.results import Counted, Counts


class Kind(StrEnum):
    INPUT = "input"
    INITIALIZER = "initializer"
    NODE = "node"


class Cause(StrEnum):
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
    UNKNOWN = "unknown"


class Fate(StrEnum):
    """Worst first."""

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
    """0 for the worst."""
    return list(FATE_VERDICTS).index(fate)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    cause: Cause
    detail: str  # "706² is past 65,504"
    operands: tuple[float, ...] = ()  # of the first bad place, for an elementwise node


@dataclass(frozen=True, slots=True)
class Site:
    """One execution of a node, or one input or weight: enough to find its tensors again."""

    kind: Kind
    key: str
    occurrence: int = 0
    optimised: bool = False  # in the graph as onnxruntime rewrites it


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin(Counted):
    id: str
    name: str
    op_type: str | None
    cause: Cause
    fate: Fate | None
    counts: Counts  # of the values born here
    within: tuple[str, ...]
    iteration: int | None
    dtype: str
    shape: tuple[int, ...]
    first_place: tuple[int, ...]
    detail: str
    operands: tuple[float, ...]
    pattern: str
    fate_node: str | None  # where it is absorbed or masked
    fate_op_type: str | None
    outputs: tuple[str, ...]  # those that it spoils
    module: str | None
    source: str | None
    site: Site

    @property
    def kind(self) -> Kind:
        return self.site.kind

    @property
    def overflows_float16(self) -> bool:
        """Which is the fault that `fix` mends."""
        return self.cause is Cause.OVERFLOW and self.dtype == "float16"


class Health(StrEnum):
    """The state of a node's outputs, worst first."""

    ORIGIN = "origin"
    NON_FINITE = "non-finite"
    WRONG = "finite but wrong"
    HARMLESS = "harmless NaN or Inf"
    CLEAN = "clean"


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """Statistics of one tensor-producing step. `sources` are positions in the same timeline."""

    name: str
    op_type: str | None
    site: Site
    iteration: int | None
    dtype: str
    shape: tuple[int, ...]
    largest: float  # finite magnitude
    limit: float | None  # of its dtype, if that is a float
    counts: Counts
    health: Health
    sources: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Headroom:
    name: str
    largest: float
    headroom: float  # how many times it could grow; below 1 it is past the limit


@dataclass(frozen=True, slots=True)
class Flush:
    """A tensor of which most non-zero values would round to zero."""

    name: str
    count: int
    total_elements: int
    largest: float  # of those values


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    dtype: str
    headroom: tuple[Headroom, ...]  # least first
    flushed: tuple[Flush, ...]
    saturated: tuple[str, ...]  # constants past the range

    @property
    def least_headroom(self) -> float:
        return self.headroom[0].headroom if self.headroom else float("inf")


@dataclass(frozen=True, slots=True, kw_only=True)
class SetTrace:
    """The trace of one input set."""

    label: str
    generated_inputs: tuple[str, ...]
    has_empty_inputs: bool
    origins: tuple[Origin, ...]
    primary: Origin | None
    timeline: tuple[Record, ...]
    plain_run_finite: bool | None  # None if the plain run failed
    failure: str | None  # why the strict run stopped early
    forecast: Forecast | None

    @property
    def verdict(self) -> Verdict:
        verdicts = [FATE_VERDICTS[origin.fate] for origin in self.origins]
        if self.failure is not None:
            verdicts.append(Verdict.INCOMPLETE)
        if self.plain_run_finite is False:
            verdicts.append(Verdict.NON_FINITE)
        return max(verdicts, key=lambda verdict: verdict.severity, default=Verdict.CLEAN)

    def position_of(self, origin: Origin) -> int:
        """Of its record in the timeline."""
        return next(i for i, record in enumerate(self.timeline) if record.site == origin.site)

    def nearest_to_its_limit(self) -> int | None:
        """The position of the step that is most worth a look when nothing went wrong."""

        def closeness(position: int) -> tuple[bool, float]:
            record = self.timeline[position]
            return bool(record.sources), record.largest / record.limit if record.limit else -1

        return max(range(len(self.timeline)), key=closeness, default=None)


def worst_set(sets: Sequence[SetTrace]) -> int:
    """The position of the set with the worst verdict, and among those the least headroom."""

    def order(trace: SetTrace) -> tuple[int, float]:
        return -trace.verdict.severity, trace.forecast.least_headroom if trace.forecast else 0

    return min(range(len(sets)), key=lambda position: order(sets[position]))
