"""Which elements of its operands a result's element was computed from, and which are bad."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from ...tensors.results import Kind
from .ledger import Kept, Place, Result, kinds_between
from .tensors import Tensor, extremes, real

_TESTS = {Kind.NAN: torch.isnan, Kind.POS_INF: torch.isposinf, Kind.NEG_INF: torch.isneginf}
# The names of the two factors of each matrix product.
LEFT = {"mm": "self", "bmm": "self", "addmm": "mat1", "baddbmm": "batch1", "linear": "input"}
RIGHT = {"mm": "mat2", "bmm": "mat2", "addmm": "mat2", "baddbmm": "batch2"}
_ALONG_DIM = ("softmax", "sum", "mean", "norm", "var", "std", "prod", "amax", "amin")
Region = tuple[slice, ...]


class Spot(NamedTuple):
    """A bad element of a tensor. Its place is None if the tensor was not kept."""

    kept: Kept
    kind: Kind
    place: Place | None


def kind_of(value: float) -> Kind | None:
    return next(iter(kinds_between(value, value)), None)


def number_at(kept: Kept, place: Place | None) -> float | None:
    if kept.tensor is None or place is None:
        return None
    element = kept.tensor[place]
    return float(real(element) if element.is_complex() else element)


def spots_in(kept: Kept, region: Region = ()) -> list[Spot]:
    """The first and the last bad element of each kind."""
    if not (kept.dtype.is_floating_point or kept.dtype.is_complex):
        return []
    if kept.tensor is None:
        return rough_spots(kept)
    part = real(kept.tensor[region])
    starts = [one.start or 0 for one in region] + [0] * (part.ndim - len(region))
    if not part.numel() or not kinds_between(*map(float, extremes(part))):
        return []
    found = []
    for kind, test in _TESTS.items():
        flags = test(part).cpu().numpy().reshape(-1)
        if flags.any():
            for index in sorted({flags.argmax(), flags.size - 1 - flags[::-1].argmax()}):
                place = np.add(np.unravel_index(index, part.shape), starts)
                found.append(Spot(kept, kind, tuple(map(int, place))))
    return found


def rough_spots(kept: Kept) -> list[Spot]:
    """The kinds of bad value in a tensor, as far as the ledger knows them."""
    writer, kinds = kept.writer, []
    if writer is not None and writer.is_bad:
        kinds = kinds_between(writer.low, writer.high)
    elif writer is None or writer.may_be_bad:
        if kept.tensor is not None and kept.dtype.is_floating_point and kept.tensor.numel():
            kinds = kinds_between(*map(float, extremes(kept.tensor)))
        while kept.tensor is None and writer is not None and not kinds:
            kinds, writer = kinds_between(writer.low, writer.high), writer.previous
    return [Spot(kept, kind, None) for kind in kinds]


def operands_read(result: Result, place: Place | None) -> list[tuple[str, Kept, Region]]:
    """Each tensor operand, with the part of it that this element depends on."""
    operands = dict(result.operands())
    if place is None:
        return [(name, kept, ()) for name, kept in operands.items()]
    if result.operator.stem == "where" and "condition" in operands:
        condition = operands["condition"]
        chosen = number_at(condition, broadcast(place, condition.shape))
        if chosen is not None:
            operands.pop("other" if chosen else "self", None)
    return [(name, kept, _region(result, name, kept, place)) for name, kept in operands.items()]


def values_read(kept: Kept, region: Region) -> Tensor | None:
    return None if kept.tensor is None else real(kept.tensor[region])


def broadcast(place: Place, shape: tuple[int, ...]) -> Place | None:
    """The element of an operand that broadcasting gives to `place`."""
    if len(shape) > len(place):
        return (0,) * len(shape) if math.prod(shape) == 1 else None
    own = place[len(place) - len(shape) :]
    found = tuple(0 if size == 1 else i for i, size in zip(own, shape, strict=True))
    return found if all(i < size for i, size in zip(found, shape, strict=True)) else None


def _region(result: Result, name: str, kept: Kept, place: Place) -> Region:
    stem, shape, rank = result.operator.stem, kept.shape, len(kept.shape)
    dim: Any = (result.arguments or {}).get("dim")
    indices: Any = ()  # None for a whole axis
    if result.operator.is_elementwise or (stem in RIGHT and name == "self" != LEFT[stem]):
        indices = broadcast(place, shape) or ()
    elif LEFT.get(stem) == name and rank == len(place):
        indices = place[:-1]
    elif RIGHT.get(stem) == name and rank == len(place):
        indices = (*place[:-2], None, place[-1])
    elif "batch_norm" in stem and len(place) == 1 and shape[1:2] == tuple(result.shape):
        indices = None, place[0]
    elif "layer_norm" in stem and "backward" not in stem and shape == tuple(result.shape):
        indices = place[: rank - len((result.arguments or {})["normalized_shape"])]
    elif rank and dim not in (None, []) and any(word in stem for word in _ALONG_DIM):
        axes = {axis % rank for axis in (dim if isinstance(dim, list) else [dim])}
        if len(place) in (rank, rank - len(axes)):
            others = iter(
                i for axis, i in enumerate(place) if len(place) < rank or axis not in axes
            )
            indices = [None if axis in axes else next(others) for axis in range(rank)]
    return tuple(slice(None) if i is None else slice(i, i + 1) for i in indices)
