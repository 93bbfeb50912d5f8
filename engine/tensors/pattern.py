"""A sentence for where the bad values of a tensor lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from ..wording import counted
from . import kernel
from .arrays import as_stored
from .chunks import CHUNK_BYTES, Block, blocks, flattened
from .dtypes import Array
from .locating import unravel
from .results import ALL_KINDS, Kind, format_coordinates

AxisNames = Sequence[str | None]
_Flags = Callable[[Block], Array | None]  # a block's mask, or None if nothing in it is bad

_NOWHERE, _SCATTERED = "nowhere", "scattered"
_LISTED = 3
_NEARLY = 0.9
_MOST = 0.75  # the share of the bad values that whole lines must hold to lead the sentence
_COUNTED_AXIS = 2**22  # the longest axis for which a count per index is worth its memory
_WITHIN, _ONE_VALUE = "within ", "one value"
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
    "unit": "unit",
    "height": "row",
    "width": "column",
}


def describe_pattern(mask: Array, axis_names: AxisNames = ()) -> str:
    """Where `mask` is true: "all of row 611", "6 channels of 2 tokens", "scattered"."""
    return _describe(mask.shape, lambda block: mask[block], axis_names)


def describe_bad_values(x: object, axis_names: AxisNames = ()) -> str:
    """`describe_pattern` for the NaN and Inf of a tensor, without holding its whole mask.

    Kinds that make no pattern together, such as a mask and a fault, are described one by one.
    """
    tensor = as_stored(x)
    present: set[Kind] = set()

    def describe(kinds: tuple[Kind, ...]) -> str:
        def flags(block: Block) -> Array | None:
            piece = tensor.holding(tensor.data[block or ...])
            chunk = flattened(piece)
            here = set(compress(ALL_KINDS, kernel.tally(chunk)))
            present.update(here)
            return kernel.mask(chunk, kinds).reshape(piece.shape) if here & set(kinds) else None

        return _describe(tensor.shape, flags, axis_names)

    together = _NOWHERE if tensor.is_integer else describe(ALL_KINDS)
    if not _is_vague(together) or len(present) == 1:
        return together
    apart = {kind: describe((kind,)) for kind in ALL_KINDS if kind in present}
    telling = [s for s in apart.values() if not _is_vague(s) and not s.startswith(_ONE_VALUE)]
    if not telling and (together != _SCATTERED or set(apart.values()) == {_SCATTERED}):
        return together
    return "; ".join(f"{kind.label}: {sentence}" for kind, sentence in apart.items())


def _is_vague(sentence: str) -> bool:
    return sentence == _SCATTERED or sentence.startswith(_WITHIN)


def _describe(shape: tuple[int, ...], flags: _Flags, axis_names: AxisNames) -> str:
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
        return _NOWHERE
    if count == math.prod(shape):
        return "every value" if count > 1 else "its only value"
    if count == 1:
        return f"{_ONE_VALUE}, at {format_coordinates(first)}"
    names = [axis_names[axis] if axis < len(axis_names) else None for axis in range(len(shape))]
    sentence = _triangle(shape, count, offsets) or _sentence(shape, names, touched, count)
    if _is_vague(sentence) and (lines := _whole_lines(shape, flags, touched, count)):
        held = _crossings(lines)
        return f"{_sentence(shape, names, lines, held)}, and {count - held:,} more"
    return sentence


def _crossings(chosen: list[Array]) -> int:
    return math.prod(int(np.count_nonzero(indices)) for indices in chosen)


def _whole_lines(
    shape: tuple[int, ...], flags: _Flags, touched: list[Array], count: int
) -> list[Array] | None:
    """The indices, by axis, of rows or slices that are bad throughout and hold most bad values."""

    def spans_an_axis(chosen: list[Array]) -> bool:
        return any(indices.size > 1 and indices.all() for indices in chosen)

    if max(shape) > _COUNTED_AXIS or not spans_an_axis(touched):
        return None
    totals = [np.zeros(size, np.int64) for size in shape]
    for block in blocks(shape, CHUNK_BYTES // 4):
        if (found := flags(block)) is not None and found.any():
            for axis, part in enumerate(block):
                others = tuple(a for a in range(len(shape)) if a != axis)
                totals[axis][part] += found.sum(axis=others, dtype=np.int32)
    chosen = []
    for total in totals:
        heavy = total > total.max() / 2
        chosen.append(heavy if total[heavy].sum() >= _MOST * count else total > 0)
    if not (_MOST * count <= _crossings(chosen) < count and spans_an_axis(chosen)):
        return None
    for block in blocks(shape, CHUNK_BYTES // 4):
        inside = [indices[part] for indices, part in zip(chosen, block, strict=True)]
        if _crossings(inside) and (
            (found := flags(block)) is None or not found[np.ix_(*inside)].all()
        ):
            return None
    return chosen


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
    share = count / (planes * side * (side - 1) // 2)
    if share > _NEARLY and (low > 0 or high < 0):
        amount = "everything" if share == 1 else "nearly everything"
        return f"{amount} {'above' if low > 0 else 'below'} the diagonal"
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
        name = names[axis]
        self.noun = nouns[axis] if nouns.count(nouns[axis]) == 1 else None
        self.label = name if name and list(names).count(name) == 1 else f"axis {axis}"

    @property
    def is_run(self) -> bool:
        return self.last - self.first + 1 == self.count

    @property
    def indices(self) -> str | None:
        """The indices themselves, where that is short."""
        if self.count == 1:
            return str(self.first)
        if self.is_run and self.count > 2:
            return f"{self.first} to {self.last}"
        return f"{', '.join(map(str, self.listed[:-1]))} and {self.last}" if self.listed else None

    def by_noun(self) -> str:
        """'rows 3 and 9', '6 channels'."""
        if self.indices is None:
            return counted(self.count, str(self.noun))
        return f"{self.noun}{'s' if self.count > 1 else ''} {self.indices}"

    def by_label(self, *, after_count: bool) -> str:
        """'position 4 of axis 1', '2 positions of axis 1 (3 and 9)', and after that '6 of bins'."""
        if self.count == 1:
            return f"position {self.first} of {self.label}"
        amount = f"{self.count:,}" if after_count else counted(self.count, "position")
        return f"{amount} of {self.label}" + (f" ({self.indices})" if self.indices else "")


def _noun(axis: int, rank: int, name: str | None) -> str | None:
    if name:
        return next((noun for word, noun in _NOUNS.items() if word in name.lower()), None)
    return {1: ("position",), 2: ("row", "column")}.get(rank, (None,) * rank)[axis]


def _sentence(shape: tuple[int, ...], names: AxisNames, touched: list[Array], count: int) -> str:
    axes = [_Axis(a, shape, names, touched[a]) for a in range(len(shape)) if shape[a] > 1]
    partial = [axis for axis in axes if axis.count < axis.size]
    if count == math.prod(axis.count for axis in axes):  # every crossing of the touched indices
        if len(axes) == 1 and axes[0].indices is None:
            return _SCATTERED
        if count == shape[-1] and touched[-1].all() and not all(axis.noun for axis in partial):
            return f"all of row [{', '.join(str(along.argmax()) for along in touched[:-1])}, :]"
        return _phrase(partial, "all of " if len(partial) < len(axes) else "", "every value at ")
    # Name an axis only if chance would have touched many more of its indices.
    narrow = [axis for axis in partial if axis.count <= min(count, axis.size) / 2]
    if len(narrow) == 1 and (only := narrow[0]).noun and only.indices is None:
        return f"{_WITHIN}{only.count:,} of {counted(only.size, only.noun)}"
    return _phrase(narrow, _WITHIN, _WITHIN) if narrow else _SCATTERED


def _phrase(axes: list[_Axis], before_nouns: str, before_labels: str) -> str:
    if all(axis.noun for axis in axes):
        return before_nouns + " of ".join(axis.by_noun() for axis in reversed(axes))
    *others, last = (
        axis.by_label(after_count=place > 0 and axes[place - 1].count > 1)
        for place, axis in enumerate(axes)
    )
    return before_labels + (f"{', '.join(others)} and {last}" if others else last)
