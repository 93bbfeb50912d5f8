"""The origins found so far, and what has become of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ...naming import numbered_apart
from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...onnx.metadata import source_line_of
from ...tensors.results import Counts
from .results import Cause, Diagnosis, Fate, Origin, fate_rank


@dataclass(frozen=True, slots=True, kw_only=True)
class Birth:
    address: Address
    node: Node | None
    counts: Counts
    dtype: str
    shape: tuple[int, ...]
    first_place: tuple[int, ...]
    pattern: str
    diagnosis: Diagnosis
    is_weight: bool = False


@dataclass(slots=True)
class Strand:
    """The NaN of an origin, or its Inf. One node can make a harmless Inf beside a fatal NaN."""

    birth: Birth
    is_nan: bool
    spoilt: dict[str, None] = field(default_factory=dict)  # outputs that are non-finite
    skewed: dict[str, None] = field(default_factory=dict)  # outputs that are finite but wrong
    did_harm: bool = False  # its wrong numbers steered the run, or were live when it failed
    undecided: bool = False
    left_unread: bool = False
    absorbed_at: Node | None = None
    masked_at: Node | None = None
    turned_into: set[int] = field(default_factory=set)  # the NaN strands that it fed

    @property
    def fate(self) -> Fate | None:
        if self.spoilt:
            return Fate.REACHES_OUTPUT
        if self.skewed or self.did_harm:
            return Fate.ABSORBED
        if self.undecided:
            return None
        unread = self.left_unread or self.masked_at is None
        return Fate.DORMANT if self.is_nan and self.birth.is_weight and unread else Fate.MASKED


class Ledger:
    def __init__(self) -> None:
        self._strands: list[Strand] = []
        self._numbers: dict[tuple[Kind, str, bool], int] = {}

    def __getitem__(self, number: int) -> Strand:
        return self._strands[number]

    def each(self, numbers: Iterable[int] | None = None) -> list[Strand]:
        return self._strands if numbers is None else [self._strands[n] for n in numbers]

    def enter(self, address: Address, is_nan: bool, describe: Callable[[], Birth]) -> int:
        """The strand's number. Only its first occurrence is described."""
        key = (*address.identity, is_nan)
        if key not in self._numbers:
            self._numbers[key] = len(self._strands)
            self._strands.append(Strand(describe(), is_nan))
        return self._numbers[key]

    def conclude(self) -> tuple[tuple[Origin, ...], Origin | None]:
        """The origins in execution order, inputs and initializers first, and the primary one."""
        grouped = defaultdict(list)
        for strand in self._strands:
            grouped[strand.birth.address.identity].append(strand)
        groups = sorted(grouped.values(), key=lambda g: list(Kind).index(g[0].birth.address.kind))
        names = numbered_apart([group[0].birth.address.name for group in groups])
        origins = [_origin(name, group) for name, group in zip(names, groups, strict=True)]
        worst = min((origin.fate for origin in origins), key=fate_rank, default=Fate.MASKED)
        candidates = [
            origin
            for origin, group in zip(origins, groups, strict=True)
            if worst is not Fate.MASKED
            and any(strand.fate is worst and not self._yields(strand) for strand in group)
        ]
        return tuple(origins), next(iter(candidates), None)

    def _yields(self, strand: Strand) -> bool:
        """A stored -Inf is a mask: the fault lies with the node that turns it into NaN."""
        birth = strand.birth
        is_mask = birth.diagnosis.cause is Cause.STORED and not birth.counts.pos_inf_count
        successors = self.each(strand.turned_into)
        return is_mask and not strand.is_nan and any(s.fate is strand.fate for s in successors)


def _origin(identifier: str, strands: list[Strand]) -> Origin:
    worst = min(strands, key=lambda strand: fate_rank(strand.fate))
    together = [s for s in strands if s.birth.address == strands[0].birth.address]
    birth = min(together, key=lambda s: (fate_rank(s.fate), s.birth.first_place)).birth
    counts = sum((strand.birth.counts for strand in together), Counts())
    ends = {Fate.ABSORBED: worst.absorbed_at, Fate.MASKED: worst.masked_at}
    end = None if worst.fate is None else ends.get(worst.fate)
    detail = birth.diagnosis.detail
    if all(strand.fate is not worst.fate for strand in together):
        later = worst.birth
        turn = later.address.iteration
        when = "later" if turn is None else f"in iteration {turn}"
        detail += f"; the harm comes {when}, where {later.diagnosis.detail}"
    return Origin(
        id=identifier,
        cause=birth.diagnosis.cause,
        fate=worst.fate,
        counts=replace(counts, total_elements=birth.counts.total_elements),
        dtype=birth.dtype,
        shape=birth.shape,
        first_place=birth.first_place,
        detail=detail,
        operands=birth.diagnosis.operands,
        pattern=birth.pattern,
        fate_at=end.address if end else None,
        outputs=tuple(worst.spoilt or worst.skewed),
        source=source_line_of(birth.node.proto) if birth.node else None,
        address=birth.address,
    )
