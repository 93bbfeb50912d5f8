"""Which plane of a tensor is in sight."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Window:
    """The rows and columns in sight."""

    rows: range
    columns: range


@dataclass(frozen=True, slots=True)
class View:
    """Two axes of a tensor, and what becomes of the others: each is fixed, or else pooled."""

    row_axis: int | None  # None where the tensor has too few axes
    column_axis: int | None
    fixed: tuple[tuple[int, int], ...] = ()  # (axis, index)
    window: Window | None = None  # None for the whole plane

    @classmethod
    def default(cls, shape: tuple[int, ...]) -> View:
        """The two longest axes, with the rest pooled so that no bad value is out of sight."""
        longest = sorted(range(len(shape)), key=lambda axis: (shape[axis], axis))[-2:]
        rows, columns = [None, None, *sorted(longest)][-2:]
        return cls(rows, columns)

    def other_axes(self, rank: int) -> list[int]:
        return [axis for axis in range(rank) if axis not in (self.row_axis, self.column_axis)]

    def whole(self, shape: tuple[int, ...]) -> Window:
        rows, columns = (1 if a is None else shape[a] for a in (self.row_axis, self.column_axis))
        return Window(range(rows), range(columns))

    def visible(self, shape: tuple[int, ...]) -> Window:
        """The window, moved or cut to lie inside the tensor."""
        whole = self.whole(shape)
        if self.window is None:
            return whole
        return Window(
            _inside(self.window.rows, len(whole.rows)),
            _inside(self.window.columns, len(whole.columns)),
        )

    def place_of(self, coordinates: tuple[int, ...]) -> tuple[int, int]:
        """The row and column of an element."""
        row, column = (
            0 if axis is None else coordinates[axis] for axis in (self.row_axis, self.column_axis)
        )
        return row, column

    def around(self, coordinates: tuple[int, ...], rows: int, columns: int) -> View:
        """The plane through one element, zoomed to so many rows and columns round it."""
        row, column = self.place_of(coordinates)
        top, left = row - rows // 2, column - columns // 2
        return replace(
            self,
            fixed=tuple((axis, coordinates[axis]) for axis in self.other_axes(len(coordinates))),
            window=Window(range(top, top + rows), range(left, left + columns)),
        )


def _inside(span: range, size: int) -> range:
    length = min(max(len(span), 1), size)
    start = min(max(span.start, 0), size - length)
    return range(start, start + length)
