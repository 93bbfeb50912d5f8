"""Pooling a tensor into a picture by counts, so that one NaN among billions still shows."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import kernel
from .arrays import Stored, as_stored
from .chunks import CHUNK_BYTES, Block, blocks, fold, memory_order
from .dtypes import Array, float_format
from .picture import Picture
from .results import ALL_KINDS
from .view import View, Window

REPORT_CELLS = (128, 192)


def pool(
    x: object,
    *,
    view: View | None = None,
    cells: tuple[int, int] = REPORT_CELLS,
    axis_names: Sequence[str | None] = (),
    checkpoint: Callable[[], object] | None = None,
) -> Picture:
    """Pool `view` of `x` to at most `cells`. `checkpoint` is called often, and may raise."""
    tensor = as_stored(x)
    shape = tensor.shape
    view = view or View.default(shape)
    window = view.visible(shape)
    row_step = max(math.ceil(len(window.rows) / cells[0]), 1)
    column_step = max(math.ceil(len(window.columns) / cells[1]), 1)
    plane = _in_sight(tensor.data, view)
    steps = [row_step, column_step, *(max(size, 1) for size in plane.shape[2:])]
    order = memory_order(plane)
    grid = _Grid(tensor.holding(plane.transpose(order)), [steps[axis] for axis in order])

    def add(block: Block) -> int:
        if checkpoint:
            checkpoint()
        grid.add(block)
        return 0

    # Larger than the kernel's chunks, since each block costs more Python here.
    limit = 2 * CHUNK_BYTES // max(plane.itemsize, 1 if tensor.format else 8)
    fold(add, blocks(grid.source.shape, limit), max, 0, nbytes=plane.nbytes)
    heights, widths = _sizes(window.rows, row_step), _sizes(window.columns, column_step)
    nan, pos_inf, neg_inf, extreme = (
        array.transpose(np.argsort(order)).reshape(heights.size, widths.size)
        for array in (*grid.counts, grid.extremes())
    )
    sizes = np.outer(heights, widths) * math.prod(plane.shape[2:])
    extreme[nan + pos_inf + neg_inf == sizes] = np.nan
    return Picture(
        shape=shape,
        dtype=tensor.dtype_name,
        axis_names=(*axis_names, *[None] * len(shape))[: len(shape)],
        view=replace(view, window=None if window == view.whole(shape) else window),
        row_step=row_step,
        column_step=column_step,
        nan=_compact(nan),
        pos_inf=_compact(pos_inf),
        neg_inf=_compact(neg_inf),
        extreme=extreme,
    )


def coarsen(fine: Picture, view: View, cells: tuple[int, int]) -> Picture | None:
    """What `pool` gives for `view`, from a finer picture of the whole plane, and not the tensor.

    The window grows to whole cells of `fine`. None if that is of another plane, or too coarse.
    """
    if replace(view, window=None) != fine.view:
        return None
    wanted, whole = view.visible(fine.shape), fine.window
    cuts, factors, spans = [], [], []
    for span, size, step, most in (
        (wanted.rows, len(whole.rows), fine.row_step, cells[0]),
        (wanted.columns, len(whole.columns), fine.column_step, cells[1]),
    ):
        if math.ceil(len(span) / most) < step:
            return None
        first, last = span.start // step, math.ceil(span.stop / step)
        cuts.append(slice(first, last))
        factors.append(math.ceil((last - first) / most))
        spans.append(range(first * step, min(last * step, size)))

    def merged(ufunc: np.ufunc, grid: Array, dtype: Any = None) -> Array:
        grid = grid[*cuts]
        for axis, factor in enumerate(factors):
            grid = _reduce(ufunc, grid, axis, 0, factor, dtype)
        return grid

    highest, lowest = merged(np.fmax, fine.extreme), merged(np.fmin, fine.extreme)
    nan, pos_inf, neg_inf = (
        _compact(merged(np.add, grid, np.int64)) if grid.any() else np.zeros_like(lowest, np.uint8)
        for grid in fine.by_kind.values()
    )
    window = Window(*spans)
    return replace(
        fine,
        view=replace(view, window=None if window == whole else window),
        row_step=fine.row_step * factors[0],
        column_step=fine.column_step * factors[1],
        nan=nan,
        pos_inf=pos_inf,
        neg_inf=neg_inf,
        extreme=np.where(-lowest > highest, lowest, highest),
    )


class _Grid:
    """The cells, in the axis order of `source`, filled block by block from any thread."""

    def __init__(self, source: Stored, steps: list[int]) -> None:
        self.source = source
        self._steps = steps
        sample = source.holding(np.zeros(1, source.data.dtype)).as_ieee()
        self._layout = float_format(sample.dtype_name)
        shape = [max(-(-size // step), 1) for size, step in zip(source.shape, steps, strict=True)]
        self.counts = [np.zeros(shape, np.int64) for _ in ALL_KINDS]
        # The kernel's two maxima, kept for each cell.
        self._positive = np.zeros(shape, self._layout.signed_dtype)
        self._negative = np.zeros(shape, self._layout.unsigned_dtype)
        self._lock = threading.Lock()

    def add(self, block: Block) -> None:
        chunk = self.source.holding(self.source.data[block])
        data, inf = chunk.data, self._layout.inf_bits
        if chunk.format is not self._layout or not (data.flags.aligned and data.dtype.isnative):
            chunk = chunk.as_ieee()
        positive, negative = self._maxima(chunk.data, block)
        tops = int(positive.max()), int(negative.max()) - self._layout.sign_bit
        found = []
        if max(tops) >= inf:
            possible = (max(tops) > inf, tops[0] >= inf, tops[1] >= inf)
            finite = np.ones(data.shape, np.bool_)
            for kind, counts, maybe in zip(ALL_KINDS, self.counts, possible, strict=True):
                if maybe and (flags := kernel.mask(chunk, (kind,))).any():
                    found.append((counts, self._shrink(np.add, flags, block, np.uint32)))
                    finite ^= flags
            positive, negative = self._maxima(chunk.data * finite, block)
        target = tuple(
            slice(part.start // step, (part.stop - 1) // step + 1)
            for part, step in zip(block, self._steps, strict=True)
        )
        with self._lock:
            for cells, top in (
                (self._positive[target], positive),
                (self._negative[target], negative),
            ):
                np.maximum(cells, top, out=cells)
            for counts, more in found:
                counts[target] += more

    def extremes(self) -> Array:
        """The finite value of largest magnitude in each cell, with its sign."""
        sign = self._layout.sign_bit
        positive = self._positive.view(self._layout.unsigned_dtype)
        negative_wins = self._negative > (positive | sign)
        return self._layout.decode(np.where(negative_wins, self._negative, positive))

    def _maxima(self, bits: Array, block: Block) -> tuple[Array, Array]:
        signed = bits.view(self._layout.signed_dtype)
        return self._shrink(np.maximum, signed, block), self._shrink(np.maximum, bits, block)

    def _shrink(self, ufunc: np.ufunc, array: Array, block: Block, dtype: Any = None) -> Array:
        # Outer axes first: those reductions run along whole rows, and leave little for the last.
        for axis, (part, step) in enumerate(zip(block, self._steps, strict=True)):
            if step > 1 and array.shape[axis] > 1:
                array = _reduce(ufunc, array, axis, -part.start % step, step, dtype)
        return array


def _reduce(ufunc: np.ufunc, array: Array, axis: int, head: int, step: int, dtype: Any) -> Array:
    """Reduce runs of `step` along `axis`, after a first run of `head` if that is not 0."""
    size = array.shape[axis]
    if size <= (head or step):
        return np.asarray(ufunc.reduce(array, axis, dtype, keepdims=True))
    if axis == array.ndim - 1:
        starts = np.maximum(np.arange(head - step if head else 0, size, step), 0)
        return ufunc.reduceat(array, starts, axis, dtype)
    # reduceat is many times slower than reduce across rows.
    first, middle, last = np.split(array, [head, size - (size - head) % step], axis)
    runs = middle.reshape(*array.shape[:axis], -1, step, *array.shape[axis + 1 :])
    parts = [
        ufunc.reduce(part, along, dtype, keepdims=along == axis)
        for part, along in ((first, axis), (runs, axis + 1), (last, axis))
        if part.size
    ]
    return np.concatenate(parts, axis)


def _in_sight(data: Array, view: View) -> Array:
    """The window, with its axes as (rows, columns, pooled...)."""
    window = view.visible(data.shape)
    fixed = dict(view.fixed)
    others = view.other_axes(data.ndim)
    shown = [axis for axis in (view.row_axis, view.column_axis) if axis is not None]
    missing = tuple(i for i, axis in enumerate((view.row_axis, view.column_axis)) if axis is None)
    arranged = np.expand_dims(data.transpose(*shown, *others), missing)
    spans = (slice(span.start, span.stop) for span in (window.rows, window.columns))
    return arranged[(*spans, *(fixed.get(axis, slice(None)) for axis in others))]


def _sizes(span: range, step: int) -> Array:
    """How many indices each cell covers; an empty axis has one cell, of none."""
    return np.minimum(len(span) - np.arange(0, max(len(span), 1), step), step)


def _compact(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(counts.max()))
