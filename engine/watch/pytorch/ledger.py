"""The record of a step: each tensor that an operator wrote, and the tensors kept as evidence.

Notes are kept by storage, so that every view and alias of a tensor shares them.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...tensors.results import Counts, Kind
from ..results import Phase
from ..sites import Site
from .operators import Operator
from .tensors import Tensor

if TYPE_CHECKING:
    from .findings import Finding

KEPT_BYTES = 256 << 20
Place = tuple[int, ...]


class Moment(NamedTuple):
    """When and where an operator ran."""

    step: int
    phase: Phase
    site: Site
    node: str | None = None  # autograd's, going backward
    optimiser: Any = None


class Kept:
    """A tensor as an operator saw it. `tensor` is None if there was no room for it."""

    __slots__ = ("dtype", "offset", "shape", "storage", "strides", "tensor", "writer")

    def __init__(self, x: Tensor, writer: Result | None = None) -> None:
        self.tensor: Tensor | None = None
        self.writer = writer
        self.dtype, self.shape = x.dtype, tuple(x.shape)
        self.storage: int = x.untyped_storage()._cdata
        self.strides: Place = x.stride()
        self.offset: int = x.storage_offset()

    def position_of(self, place: Place) -> int:
        """Where an element lies in the storage."""
        return self.offset + sum(i * stride for i, stride in zip(place, self.strides, strict=True))

    def place_at(self, position: int) -> Place | None:
        """The element at a position of the storage, if this view has it."""
        rest, place = position - self.offset, [0] * len(self.shape)
        for axis in np.argsort(self.strides)[::-1]:
            if self.shape[axis] > 1 and self.strides[axis] and rest >= 0:
                place[axis] = min(rest // self.strides[axis], self.shape[axis] - 1)
                rest -= place[axis] * self.strides[axis]
        return None if rest else tuple(place)


class Result:
    """One tensor that an operator wrote. Only a bad one goes on holding its operands."""

    # Most results keep these values, so they are the class's.
    low = high = 0.0
    is_bad = False  # or not yet read back
    is_measured = False
    is_gradient = False  # or computed from one
    is_loss = False  # by the look of it
    arguments: dict[str, Any] | None = None  # with a Kept for each tensor
    kept: Kept | None = None
    previous: Result | None = None  # the writer of the rest of its storage
    successor: Result | None = None  # the first finite result computed from it
    findings: tuple[Finding, ...] | None = None  # its origins, once its step is over

    def __init__(
        self,
        operator: Operator,
        moment: Moment,
        serial: int,
        index: int,
        x: Tensor,
        sources: list[int],
    ) -> None:
        self.operator, self.moment, self.serial, self.index = operator, moment, serial, index
        self.dtype, self.shape = x.dtype, x.shape
        self.sources = sources  # serial numbers

    def measure(self, low: float, high: float) -> None:
        self.low, self.high, self.is_measured = low, high, True
        self.is_bad = not (-math.inf < low and high < math.inf)

    @property
    def may_be_bad(self) -> bool:
        """Whether its storage may hold NaN or Inf."""
        if self.is_bad or self.previous is not None or self.findings:
            return True
        return self.findings is None and self.operator.is_unmeasured

    def operands(self) -> Iterator[tuple[str, Kept]]:
        for name, value in (self.arguments or {}).items():
            if isinstance(value, Kept):
                yield name, value
            elif isinstance(value, list):
                kept = (one for one in value if isinstance(one, Kept))
                yield from ((f"{name}.{i}", one) for i, one in enumerate(kept))


def kinds_between(low: float, high: float) -> list[Kind]:
    """The bad values that a tensor's extremes show. A NaN hides any Inf."""
    if math.isnan(low) or math.isnan(high):
        return [Kind.NAN]
    return [Kind.POS_INF] * (high == math.inf) + [Kind.NEG_INF] * (low == -math.inf)


def one_of_each(kinds: list[Kind], total: int) -> Counts:
    """The least that a tensor with these kinds holds."""
    nan, pos_inf, neg_inf = (int(kind in kinds) for kind in Kind)
    return Counts(nan, pos_inf, neg_inf, total)


class Writers:
    """The last writer of each storage. A WeakKeyDictionary would do, but costs twice as much."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Result]] = {}

    def get(self, storage: Any) -> Result | None:
        entry = self._entries.get(id(storage))
        return entry[1] if entry and entry[0]() is storage else None

    def set(self, storage: Any, result: Result) -> None:
        self._entries[id(storage)] = weakref.ref(storage), result

    def prune(self) -> None:
        self._entries = {key: one for key, one in self._entries.items() if one[0]() is not None}


class Keeper:
    """Holds tensors by reference, up to `KEPT_BYTES`, and copies one before it is overwritten."""

    def __init__(self) -> None:
        self._sizes: dict[object, int] = {}
        self._groups: dict[object, set[Kept]] = {}  # by storage; oldest first
        self._worths: dict[object, int] = {}
        self._homes: dict[Kept, object] = {}
        self._bytes = 0

    def keep(self, kept: Kept, x: Tensor, *, worth: int = 0) -> Kept:
        """A tensor pushes out those of less `worth`, oldest first."""
        storage = x.untyped_storage()
        home, size = storage._cdata, storage.nbytes()
        if home not in self._groups:
            if size > KEPT_BYTES // 4 >= x.nbytes:  # a batch cut from a whole data set
                return self.keep(kept, x.clone(), worth=worth)
            if worth and size <= KEPT_BYTES // 2 and self._bytes + size > KEPT_BYTES:
                for other in [key for key, own in self._worths.items() if own < worth]:
                    if self._bytes + size > KEPT_BYTES:
                        self.release(*self._groups[other])
            if self._bytes + size > KEPT_BYTES:
                return kept
            self._groups[home], self._sizes[home] = set(), size
            self._bytes += size
        self._worths[home] = max(worth, self._worths.get(home, 0))
        kept.tensor = x.detach()
        self._groups[home].add(kept)
        self._homes[kept] = home
        return kept

    def before_write(self, storage: Any) -> None:
        if group := self._groups.get(storage._cdata):
            tensors = [(kept, kept.tensor) for kept in group]
            worth = self._worths[storage._cdata]
            self.release(*group)
            for kept, tensor in tensors:
                self.keep(kept, tensor.clone(), worth=worth)  # type: ignore[union-attr]

    def release(self, *all_kept: Kept) -> None:
        for kept in all_kept:
            kept.tensor = None
            if (home := self._homes.pop(kept, None)) is not None:
                self._groups[home].remove(kept)
                if not self._groups[home]:
                    del self._groups[home], self._worths[home]
                    self._bytes -= self._sizes.pop(home)

    def clear(self) -> None:
        self.release(*self._homes)
