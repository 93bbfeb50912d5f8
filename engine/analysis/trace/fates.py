"""Deciding each origin's fate, and which origin is the primary one.

The tracker notes on a `Fault` what its values went on to do, and `Fault.fate` reads those notes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...naming import numbered_apart
from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...tensors.results import Counts
from .damage import Faults
from .results import Cause, Fate, Origin, fate_rank


@dataclass(slots=True)
class Fault:
    """The NaN of one origin, or its Inf, with notes on where the values have gone.

    The two are kept apart, since one node can make a harmless Inf beside a fatal NaN.
    """

    origin: Origin  # as it was when it first appeared, with no fate yet
    is_nan: bool
    is_weight: bool
    non_finite_outputs: dict[str, None] = field(default_factory=dict)
    wrong_outputs: dict[str, None] = field(default_factory=dict)  # finite, but wrong
    unjudged_outputs: dict[str, None] = field(default_factory=dict)  # left out by `--outputs`
    harmed_the_run: bool = False  # its wrong numbers steered the run, or were live when it failed
    undecided: bool = False  # its values were still NaN or Inf when a node failed
    left_unread: bool = False  # a lookup passed over some of its values
    is_expected: bool = False  # the model tests all of it for NaN, as an imputer does its data
    made_wrong_at: Node | None = None
    masked_at: Node | None = None
    turned_into: Faults = 0  # the later faults that it caused

    @property
    def fate(self) -> Fate | None:
        """What became of the values; None if a node failed while they were on their way."""
        if self.non_finite_outputs:
            return Fate.REACHES_OUTPUT
        if self.wrong_outputs or self.harmed_the_run:
            return Fate.ABSORBED
        if self.undecided:
            return None
        unread = (self.left_unread or self.masked_at is None) and not self.is_expected
        unread &= not self.unjudged_outputs
        return Fate.DORMANT if self.is_nan and self.is_weight and unread else Fate.MASKED


class FaultTable:
    """The faults of one run, numbered in the order in which they appear."""

    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._numbers: dict[tuple[Kind, str, bool], int] = {}

    def __getitem__(self, fault: Faults) -> Fault:
        return self._faults[fault.bit_length() - 1]

    @property
    def unused(self) -> Faults:
        """The bit that the next fault will get."""
        return 1 << len(self._faults)

    def each(self, faults: Faults | None = None) -> list[Fault]:
        """The faults in a set, or else all of them."""
        if faults is None:
            return self._faults
        found = []
        while faults:
            found.append(self[faults & -faults])
            faults &= faults - 1
        return found

    def enter(self, address: Address, is_nan: bool, describe: Callable[[], Fault]) -> Faults:
        """The bit of the fault at an address. `describe` is called only if it is new."""
        key = (*address.identity, is_nan)
        if key not in self._numbers:
            self._numbers[key] = len(self._faults)
            self._faults.append(describe())
        return 1 << self._numbers[key]

    def conclude(self) -> tuple[tuple[Origin, ...], Origin | None]:
        """The origins in execution order, inputs and initializers first, and the primary one."""
        grouped = defaultdict(list)
        for fault in self._faults:
            grouped[fault.origin.address.identity].append(fault)
        groups = sorted(grouped.values(), key=lambda g: list(Kind).index(g[0].origin.address.kind))
        names = numbered_apart([group[0].origin.address.name for group in groups])
        origins = [_origin(name, group) for name, group in zip(names, groups, strict=True)]
        worst = min((origin.fate for origin in origins), key=fate_rank, default=Fate.MASKED)
        candidates = [
            origin
            for origin, group in zip(origins, groups, strict=True)
            if worst is not Fate.MASKED
            and any(fault.fate is worst and not self._is_only_a_mask(fault) for fault in group)
        ]
        return tuple(origins), next(iter(candidates), None)

    def _is_only_a_mask(self, fault: Fault) -> bool:
        """Whether this is a stored -Inf that a later node made NaN, and so is the one to blame."""
        is_mask = fault.origin.cause is Cause.STORED and not fault.origin.pos_inf_count
        successors = self.each(fault.turned_into)
        return is_mask and not fault.is_nan and any(one.fate is fault.fate for one in successors)


def _origin(identifier: str, faults: list[Fault]) -> Origin:
    """One origin for the NaN and the Inf of one node, with the worse of their fates."""
    worst = min(faults, key=lambda fault: fate_rank(fault.fate))
    together = [one for one in faults if one.origin.address == faults[0].origin.address]
    first = min(together, key=lambda one: (fate_rank(one.fate), one.origin.first_place)).origin
    counts = sum((fault.origin.counts for fault in together), Counts())
    ends = {Fate.ABSORBED: worst.made_wrong_at, Fate.MASKED: worst.masked_at}
    end = ends.get(worst.fate) if worst.fate else None
    detail = first.detail
    if all(fault.fate is not worst.fate for fault in together):
        when = (
            "later" if worst.origin.iteration is None else f"in iteration {worst.origin.iteration}"
        )
        detail += f"; the harm comes {when}, where {worst.origin.detail}"
    unjudged = worst.unjudged_outputs if worst.fate is Fate.MASKED else ()
    return replace(
        first,
        id=identifier,
        fate=worst.fate,
        counts=replace(counts, total_elements=first.counts.total_elements),
        detail=detail,
        fate_at=end.address if end else None,
        outputs=tuple(worst.non_finite_outputs or worst.wrong_outputs or unjudged),
    )
