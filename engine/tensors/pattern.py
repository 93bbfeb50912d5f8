"""A sentence for where the bad values of a tensor lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from nanscope.engine.reports import counted
from nanscope.engine.tensors import kernel
from nanscope.engine.tensors.arrays import Stored, as_stored
from nanscope.engine.tensors.chunks import CHUNK_BYTES, Block, blocks
from nanscope.engine.tensors.dtypes import Array
from nanscope.engine.tensors.locating import unravel
from nanscope.engine.tensors.results import format_coordinates

AxisNames = Sequence[str | None]

_LISTED = 3
# What one step along an axis is called, by a word in the axis's ONNX name.
_NOUNS = {
    "batch": "sample",
    "seq": "token",
    "token": "token",
    "head": "head",
    "channel": "channel",
    "hidden": "channel",
    "feature": "feature",
    "frame": "frame",
    "height": "row",
    "width": "column",
}


def describe_pattern(mask: Array, axis_names: AxisNames = ()) -> str:
    """Where `mask` is true: "all of row 611", "6 channels of 2 tokens", "scattered"."""
    return _describe(mask.shape, lambda block: mask[block], axis_names)


def describe_bad_values(x: object, axis_names: AxisNames = ()) -> str:
    """`describe_pattern` for the NaN and Inf of a tensor, without holding its whole mask."""
    tensor = as_stored(x)

    def flags(block: Block) -> Array | None:
        chunk: Stored = tensor.holding(tensor.data[(*block, np.newaxis)]).packed()
        if chunk.is_integer or not any(kernel.tally(chunk.holding(chunk.data.reshape(-1)))):
            return None
        return kernel.mask(chunk)[..., 0]

    return _describe(tensor.shape, flags, axis_names)


def _describe(
    shape: tuple[int, ...], flags: Callable[[Block], Array | None], axis_names: AxisNames
) -> str:
    touched = [np.zeros(size, np.bool_) for size in shape]
    count = 0
    first: tuple[int, ...] = ()
    offsets: list[int] = []  # the least and greatest column − row in each block
    for block in blocks(shape, CHUNK_BYTES // 4):
        found = flags(block)
        if found is None or not (here := int(np.count_nonzero(found))):
            continue
        if not count:
            inside = unravel(int(found.argmax()), found.shape)
            first = tuple(part.start + index for part, index in zip(block, inside, strict=True))
        count += here
        for axis, part in enumerate(block):
            others = tuple(a for a in range(len(shape)) if a != axis)
            touched[axis][part] |= True if here == found.size else found.any(axis=others)
        if len(shape) >= 2 and shape[-1] == shape[-2]:
            offsets += _diagonals(found, block)
    if count == 0:
        return "nowhere"
    if count == math.prod(shape):
        return "every value" if count > 1 else "its only value"
    if count == 1:
        return f"one value, at {format_coordinates(first)}"
    names = [axis_names[axis] if axis < len(axis_names) else None for axis in range(len(shape))]
    axes = [_Axis(a, shape, names, touched[a]) for a in range(len(shape)) if shape[a] > 1]
    return _triangle(shape, count, offsets) or _sentence(axes, count)


def _diagonals(found: Array, block: Block) -> list[int]:
    plane = np.asarray(found.any(axis=tuple(range(found.ndim - 2))))
    rows = np.flatnonzero(plane.any(axis=1))
    shift = block[-1].start - block[-2].start - rows
    left = plane.argmax(axis=1)[rows]
    right = plane.shape[1] - 1 - plane[:, ::-1].argmax(axis=1)[rows]
    return [int((left + shift).min()), int((right + shift).max())]


def _triangle(shape: tuple[int, ...], count: int, offsets: list[int]) -> str | None:
    if not offsets or (side := shape[-1]) < 3:
        return None
    planes, low, high = math.prod(shape[:-2]), min(offsets), max(offsets)
    if low == high == 0 and count == planes * side:
        return "the whole diagonal"
    if count == planes * side * (side - 1) // 2 and (low > 0 or high < 0):
        return "everything above the diagonal" if low > 0 else "everything below the diagonal"
    return None


class _Axis:
    """The indices along one axis at which something is bad."""

    def __init__(self, axis: int, shape: tuple[int, ...], names: AxisNames, touched: Array) -> None:
        self.size = shape[axis]
        self.count = int(np.count_nonzero(touched))
        self.first = int(touched.argmax())
        self.last = self.size - 1 - int(touched[::-1].argmax())
        self.listed = np.flatnonzero(touched).tolist() if self.count <= _LISTED else []
        nouns = [_noun(a, len(shape), name) for a, name in enumerate(names)]
        noun, name = nouns[axis], names[axis]
        unique = noun is not None and nouns.count(noun) == 1
        self.noun = noun if unique and noun else "position"
        label = name if name and list(names).count(name) == 1 else f"axis {axis}"
        self.suffix = "" if unique else f" along {label}"

    @property
    def is_run(self) -> bool:
        return self.last - self.first + 1 == self.count

    @property
    def amount(self) -> str:
        return counted(self.count, self.noun) + self.suffix

    @property
    def which(self) -> str:
        """The indices themselves where that is short, else their number."""
        if self.count == 1:
            return f"{self.noun} {self.first}{self.suffix}"
        if self.is_run and self.count > 2:
            return f"{self.noun}s {self.first} to {self.last}{self.suffix}"
        if self.listed:
            others = ", ".join(map(str, self.listed[:-1]))
            return f"{self.noun}s {others} and {self.last}{self.suffix}"
        return self.amount


def _noun(axis: int, rank: int, name: str | None) -> str | None:
    if name:
        return next((noun for word, noun in _NOUNS.items() if word in name.lower()), None)
    return {1: ("position",), 2: ("row", "column")}.get(rank, (None,) * rank)[axis]


def _sentence(axes: list[_Axis], count: int) -> str:
    partial = [axis for axis in axes if axis.count < axis.size]
    if count == math.prod(axis.count for axis in axes):  # every crossing of the touched indices
        if len(axes) == 1:
            return axes[0].which if axes[0].is_run or axes[0].listed else "scattered"
        places = " of ".join(axis.which for axis in reversed(partial))
        return places if len(partial) == len(axes) else f"all of {places}"
    # Name an axis only if chance would have touched many more of its indices.
    narrow = [axis for axis in partial if axis.count <= min(count, axis.size) / 2]
    if not narrow:
        return "scattered"
    return "within " + " of ".join(axis.which for axis in reversed(narrow))
