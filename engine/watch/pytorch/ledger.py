"""The record of a step: each tensor that an operator wrote, and the tensors kept as evidence.

Notes are kept by storage, so that every view and alias of a tensor shares them.
"""

from __future__ import annotations

import math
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

    __slots__ = (
        *("arguments", "dtype", "findings", "high", "index", "is_gradient", "is_loss", "kept"),
        *("low", "moment", "operator", "previous", "serial", "shape", "sources", "successor"),
    )

    def __init__(
        self, operator: Operator, moment: Moment, serial: int, index: int, x: Tensor
    ) -> None:
        self.operator, self.moment, self.serial, self.index = operator, moment, serial, index
        self.dtype, self.shape = x.dtype, x.shape
        self.low = self.high = 0.0
        self.sources: list[int] = []  # serial numbers
        self.is_gradient = False  # or computed from one
        self.is_loss = False  # by the look of it
        self.arguments: dict[str, Any] | None = None  # with a Kept for each tensor
        self.kept: Kept | None = None
        self.previous: Result | None = None  # the writer of the rest of its storage
        self.successor: Result | None = None  # the first finite result computed from it
        self.findings: tuple[Finding, ...] | None = None  # its origins, once its step is over

    @property
    def is_bad(self) -> bool:
        return not (-math.inf < self.low and self.high < math.inf)

    @property
    def may_be_bad(self) -> bool:
        """Whether its storage may hold NaN or Inf."""
        if self.is_bad or self.previous is not None or self.findings:
            return True
        return self.findings is None and self.is_unmeasured

    @property
    def is_unmeasured(self) -> bool:
        return self.operator.is_uninitialised or self.operator.is_collective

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


class Keeper:
    """Holds tensors by reference, up to `KEPT_BYTES`, and copies one before it is overwritten."""

    def __init__(self) -> None:
        self._sizes: dict[object, int] = {}
        self._groups: dict[object, set[Kept]] = {}  # by storage; oldest first
        self._homes: dict[Kept, object] = {}
        self._bytes = 0

    def keep(self, kept: Kept, x: Tensor, *, is_urgent: bool = False) -> Kept:
        """An urgent tensor pushes out others, which are the oldest."""
        storage = x.untyped_storage()
        home, size = storage._cdata, storage.nbytes()
        if home not in self._groups:
            if size > KEPT_BYTES // 4 >= x.nbytes:  # a batch cut from a whole data set
                return self.keep(kept, x.clone(), is_urgent=is_urgent)
            while is_urgent and size <= KEPT_BYTES // 2 and self._bytes + size > KEPT_BYTES:
                self.release(*self._groups[next(iter(self._groups))])
            if self._bytes + size > KEPT_BYTES:
                return kept
            self._groups[home], self._sizes[home] = set(), size
            self._bytes += size
        kept.tensor = x.detach()
        self._groups[home].add(kept)
        self._homes[kept] = home
        return kept

    def before_write(self, x: Tensor) -> None:
        if group := self._groups.get(x.untyped_storage()._cdata):
            tensors = [(kept, kept.tensor) for kept in group]
            self.release(*group)
            for kept, tensor in tensors:
                self.keep(kept, tensor.clone())  # type: ignore[union-attr]

    def release(self, *all_kept: Kept) -> None:
        for kept in all_kept:
            kept.tensor = None
            if (home := self._homes.pop(kept, None)) is not None:
                self._groups[home].remove(kept)
                if not self._groups[home]:
                    del self._groups[home]
                    self._bytes -= self._sizes.pop(home)

    def clear(self) -> None:
        self.release(*self._homes)
