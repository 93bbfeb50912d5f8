"""Which origins each element of a live tensor owes its state to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...tensors.dtypes import Array, is_complex, is_float
from ...tensors.values import Value

Mask = NDArray[np.bool_]


class State(Enum):
    LIVE = auto()  # NaN or Inf
    COVERED = auto()  # a -Inf under another origin's NaN: Softmax would still make it harmless
    WRONG = auto()  # finite again, but not what it should be
    FAINT = auto()  # off by a sigmoid's tail, which is harmless until a node magnifies it


class Trail(Flag):
    """What a value has been through, which tells a sigmoid's tail from a normalisation."""

    NONE = 0
    POLE = auto()  # born of a division by zero, so it is exact
    WRITTEN = auto()  # the model itself stores it, so its author may have meant it
    EXPONENTIAL = auto()
    POOLED = auto()  # summed with other values, or made a root
    COMPUTED = auto()  # no longer just a weight on its way to a consumer
    BURIED = auto()  # a wrong score to which a finite mask, such as -1e9, has been added
    CAPPED = auto()  # an Inf that a kernel has made the largest finite number, unasked


class Flow(NamedTuple):
    strands: frozenset[int]  # numbers in the ledger
    state: State = State.LIVE
    trail: Trail = Trail.NONE


@dataclass(eq=False)
class Taint:
    flows: dict[Flow, Mask]
    # The tensor in float64 had nothing overflowed, while it holds an Inf, or is capped or faint.
    wide: Array | None = None

    @classmethod
    def of(cls, flows: Iterable[tuple[Flow, Mask]], wide: Array | None = None) -> Taint | None:
        """Flows with equal masks become one, so twenty origins downstream cost as much as one."""
        masks: dict[Flow, Mask] = {}
        for flow, mask in flows:
            if mask.any():
                masks[flow] = masks[flow] | mask if flow in masks else mask
        if len(masks) < 2:
            return cls(masks, wide) if masks else None
        alike: dict[tuple[State, Trail, bytes], tuple[Flow, Mask]] = {}
        for flow, mask in masks.items():
            key = (flow.state, flow.trail, np.packbits(mask).tobytes())
            strands = flow.strands | alike[key][0].strands if key in alike else flow.strands
            alike[key] = (flow._replace(strands=strands), mask)
        if len(alike) < len(masks):
            return cls.of(alike.values(), wide)
        return cls(masks, wide)

    def strands(self, *states: State) -> frozenset[int]:
        """Those in the given states, or else all that are more than faint."""
        wanted = states or set(State) - {State.FAINT}
        flows = (flow for flow in self.flows if flow.state in wanted)
        return frozenset().union(*(flow.strands for flow in flows))


def as_tensor(value: Value) -> Array:
    """A tensor as it is; a sequence or map as one flat tensor, which is how masks describe it."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, dict):
        return np.array(list(value.values()))
    if isinstance(value, list):
        return np.concatenate([as_tensor(item).ravel() for item in value] or [np.zeros(0, bool)])
    return np.zeros(0, bool) if value is None else np.asarray(value)


def shaped_like(flat: Array, value: Value) -> Any:
    """The inverse of `as_tensor`, for a mask."""
    if not isinstance(value, list):
        return flat
    ends = np.cumsum([item.size for item in value], dtype=np.int64)
    parts = zip(np.split(flat, ends), value, strict=False)
    return [part.reshape(item.shape) for part, item in parts]


def union(masks: Iterable[Mask]) -> Mask:
    return np.asarray(np.logical_or.reduce(list(masks)))


def can_be_bad(tensor: Array) -> bool:
    return is_float(tensor.dtype) or is_complex(tensor.dtype)


def nan_mask(tensor: Array) -> Mask:
    return np.asarray(np.isnan(tensor)) if can_be_bad(tensor) else np.zeros(tensor.shape, bool)


def bad_mask(tensor: Array) -> Mask:
    return np.asarray(~np.isfinite(tensor)) if can_be_bad(tensor) else np.zeros(tensor.shape, bool)
