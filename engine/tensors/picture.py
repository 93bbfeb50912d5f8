"""A tensor pooled to a grid of cells: small enough to pickle, send and draw."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from .dtypes import Array
from .results import ALL_KINDS, Counts, Kind
from .view import View, Window

# More rings than this would hide the picture, and so many cells are seen without them.
MAX_RINGS = 48
# A log scale stops this many decades below the largest value, so one speck cannot flatten it.
_DECADES = 12


class Background(StrEnum):
    """What the colour of a finite cell stands for."""

    VALUE = "value"
    LOG_MAGNITUDE = "log magnitude"


@dataclass(frozen=True, slots=True, eq=False)
class Shades:
    """Each cell's place on the colour scale, from 0 to 1, and the values that stand for."""

    levels: Array
    scale: tuple[float, ...]  # at evenly spaced levels


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Picture:
    """For each cell, its bad values by kind and its finite value of largest magnitude."""

    shape: tuple[int, ...]
    dtype: str
    axis_names: tuple[str | None, ...]
    view: View
    row_step: int  # rows of the tensor in one cell
    column_step: int
    nan: Array
    pos_inf: Array
    neg_inf: Array
    extreme: Array  # NaN where a cell has no finite value

    @property
    def window(self) -> Window:
        return self.view.visible(self.shape)

    @property
    def pooled_axes(self) -> list[int]:
        fixed = dict(self.view.fixed)
        others = self.view.other_axes(len(self.shape))
        return [axis for axis in others if axis not in fixed and self.shape[axis] != 1]

    @property
    def depth(self) -> int:
        """How many planes lie on top of one another."""
        return math.prod(self.shape[axis] for axis in self.pooled_axes)

    @property
    def values_per_cell(self) -> int:
        return self.row_step * self.column_step * self.depth

    @property
    def by_kind(self) -> dict[Kind, Array]:
        return dict(zip(ALL_KINDS, (self.nan, self.pos_inf, self.neg_inf), strict=True))

    @property
    def counts(self) -> Counts:
        """Of the values in sight."""
        nan, pos_inf, neg_inf = (int(grid.sum()) for grid in self.by_kind.values())
        window = self.window
        return Counts(nan, pos_inf, neg_inf, len(window.rows) * len(window.columns) * self.depth)

    @property
    def row_centres(self) -> Array:
        return _centres(self.window.rows, self.row_step)

    @property
    def column_centres(self) -> Array:
        return _centres(self.window.columns, self.column_step)

    def edge_counts(self, axis: int) -> Array:
        """Bad values of each kind, as (kind, cell), in each row (axis 0) or column (axis 1)."""
        return np.stack([grid.sum(axis=1 - axis, dtype=np.int64) for grid in self.by_kind.values()])

    def lone_cells(self, kind: Kind, reach: tuple[int, int]) -> list[tuple[int, int]]:
        """One cell of each small group of this kind, with no other within `reach` cells of it."""
        bad = self.by_kind[kind] > 0
        if not bad.any():
            return []
        rows, columns = reach
        near, far = _neighbours(bad, rows, columns), _neighbours(bad, 2 * rows, 2 * columns)
        few = np.count_nonzero(bad) <= MAX_RINGS // 4
        lone = np.argwhere(bad if few else bad & (near == far))
        chosen: list[tuple[int, int]] = []
        for row, column in lone.tolist():
            if not any(abs(row - r) <= rows and abs(column - c) <= columns for r, c in chosen):
                chosen.append((row, column))
            if len(chosen) > MAX_RINGS:
                return []
        return chosen

    def shades(self, background: Background, *, marks: int = 5) -> Shades:
        values = self.extreme.astype(np.float64)
        logarithmic = background is Background.LOG_MAGNITUDE
        if logarithmic:
            with np.errstate(divide="ignore"):
                values = np.log10(np.abs(values))
        finite = values[np.isfinite(values)]
        if finite.size == 0:
            return Shades(np.zeros(values.shape, np.float32), ())
        low, high = float(finite.min()), float(finite.max())
        if logarithmic:
            # Zeros take the lowest shade, so keep it for them.
            low = max(low, high - _DECADES) - bool(np.isneginf(values).any())
        with np.errstate(all="ignore"):
            # Halves, since the span of two float64 values may overflow.
            span = high / 2 - low / 2
            levels = (values / 2 - low / 2) / span if span else np.full(values.shape, 0.5)
            steps = np.linspace(0, 1, marks) if span else np.array([0.5])
            scale = low * (1 - steps) + high * steps
            scale = np.minimum(10**scale, np.finfo(np.float64).max) if logarithmic else scale
        levels = np.clip(np.nan_to_num(levels, nan=0.0), 0, 1)
        return Shades(levels.astype(np.float32), tuple(scale.tolist()))


def _centres(span: range, step: int) -> Array:
    starts = np.arange(span.start, span.stop, step)
    return (starts + np.minimum(starts + step, span.stop) - 1) / 2


def _neighbours(flags: Array, rows: int, columns: int) -> Array:
    """How many flags lie within so many rows and columns of each cell."""
    sums = np.pad(flags, ((rows + 1, rows), (columns + 1, columns))).cumsum(0).cumsum(1)
    bands = sums[2 * rows + 1 :] - sums[: -2 * rows - 1]
    return np.asarray(bands[:, 2 * columns + 1 :] - bands[:, : -2 * columns - 1])
