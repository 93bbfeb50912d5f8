"""Collecting a table's values row by row, then choosing its numeric columns."""

from __future__ import annotations

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....errors import FileError
from ....tensors.axes import LabelledAxis
from ....wording import counted, some
from ...failures import NotTensorsError
from .cells import Cell, is_printed_value, mentions_non_finite, read_cell
from .layout import Layout
from .rows import Row

_NAMES_NON_FINITE = re.compile(r"(?<![a-z])(nan|inf|infinity)(j|im?)?(?![a-z_])", re.IGNORECASE)
_HAS_FRACTION = re.compile(r"(?<![\w.])\d+[.,]\d+(?![\d.])")
_ELLIPSES = ("...", "…")
_SHOWN_CHARACTERS = 40
_SHOWN_LABELS = 8
_NAME_CHARACTERS = 100
_MOST_NAMED_ROWS = 100_000  # a name takes far more memory than a value
_BATCH_CELLS = 4096

_Flags = NDArray[np.bool_]  # one for each column


@dataclass(frozen=True, slots=True)
class _Place:
    line: int
    row: int
    text: str


@dataclass(slots=True)
class _Words:
    """The words of a column that has any."""

    first: _Place
    count: int = 0
    first_printed: _Place | None = None  # such as (1+2j)
    has_fraction: bool = False


class Grid:
    """A column of numbers gets no object of its own, since one row may have millions."""

    def __init__(self, path: Path, layout: Layout, decimal: str, *, is_framed: bool) -> None:
        """`is_framed` is for a table that draws a separator at both ends of its rows."""
        self._path = path
        self._layout = layout
        self._decimal = decimal
        self._is_framed = is_framed
        self._values = array("d")
        self._rows = 0
        self._words: dict[int, _Words] = {}
        # For empty and for missing cells, how many each column has.
        self._counts = defaultdict[Cell, "array[int]"](lambda: array("I", [0]) * layout.width)
        # Each column's first NaN or Inf, alone or inside a word, as in loss=nan.
        self._first_non_finite: list[_Place | None] = []
        self._place = lru_cache(maxsize=16)(_Place)  # a row of NaN shares one
        self.axes: tuple[str | None, ...] = ()  # once finished, if the rows or columns have names
        # The first column of words names the rows, or else an index in front.
        self._naming = max(0, layout.numeric.find(False))
        self._may_have_names = not all(layout.numeric) or layout.headings[:1] == [""]
        self._row_names: list[str] = []

    def add(self, row: Row) -> None:
        cells, width = self._fitted(row), self._layout.width
        if width <= _BATCH_CELLS:
            self._add_cells(row.line, 0, list(cells))
        else:
            rest = iter(cells)
            for start in range(0, width, _BATCH_CELLS):
                self._add_cells(row.line, start, list(islice(rest, _BATCH_CELLS)))
        if self._may_have_names and self._rows < _MOST_NAMED_ROWS:
            name = row.cells[self._naming] if self._naming < len(row.cells) else ""
            self._row_names.append(name.strip()[:_NAME_CHARACTERS])
        self._rows += 1

    def _add_cells(self, line: int, start: int, cells: list[str]) -> None:
        values = [self._plain(cell) for cell in cells]
        if not math.isfinite(sum(values)):
            for index, value in enumerate(values):
                if not math.isfinite(value):
                    values[index] = self._read(line, start + index, cells[index])
        self._values.extend(values)

    def finish(self, notes: list[str]) -> NDArray[np.float64]:
        values = np.frombuffer(self._values, np.float64).reshape(self._rows, self._layout.width)
        labels = [i for i in sorted({0, *self._words}) if self._is_label(i, values[:, i])]
        unused = self._unused()
        is_kept = ~self._margins(unused)
        is_kept[labels] = False
        self._refuse_strays(is_kept, labels)
        if np.all(unused, where=is_kept):
            raise NotTensorsError(f"{self._path} is not a table of numbers: no column is numeric")
        if labels:
            names = some([self._name(index) for index in labels], _SHOWN_LABELS)
            notes.append(f"{self._path}: left out as labels: {names}")
            notes += self._doubts_about(labels)
        notes += self._doubts_about_margins(unused)
        has_names = self._naming in labels and self._rows <= _MOST_NAMED_ROWS
        headed = np.flatnonzero(is_kept) if self._layout.headings else ()
        names_along = (
            self._row_names * has_names,
            [self._heading(i)[:_NAME_CHARACTERS] for i in map(int, headed)],
        )
        if any(map(any, names_along)):
            self.axes = tuple(LabelledAxis("", one) if any(one) else None for one in names_along)
        return values if is_kept.all() else values.compress(is_kept, axis=1)

    def _fitted(self, row: Row) -> Iterable[str]:
        """Rows may differ by separators at their end, but never by a value."""
        cells, width = row.cells, self._layout.width
        if len(cells) == width:
            return cells
        if len(cells) > width and not "".join(cells[width:]).strip():
            return islice(cells, width)
        spare = range(len(cells), width)
        empty = self._counts[Cell.EMPTY]
        is_margin = all(empty[i] == self._rows and not self._heading(i) for i in spare)
        if spare and is_margin and (self._rows or self._layout.headings):
            return chain(cells, repeat("", len(spare)))
        raise FileError(
            f"{self._path}: line {row.line} has {counted(len(cells), 'cell')} where others have "
            f"{width:,}: it is truncated or damaged, or needs --delimiter or --skip-rows"
        )

    def _plain(self, text: str) -> float:
        """The quick way to read most cells; NaN for those that need a closer look."""
        if self._decimal == ",":
            text = text.replace(".", "_").replace(",", ".")
        try:
            return math.nan if "_" in text else float(text)  # float would take the label 1_2
        except ValueError:
            return math.nan

    def _read(self, line: int, index: int, text: str) -> float:
        kind, value = read_cell(text, self._decimal)
        if kind is Cell.NUMBER:
            return value
        if kind is Cell.WORD:
            if not (words := self._words.get(index)):
                words = self._words[index] = _Words(_Place(line, self._rows, text))
            words.count += 1
            words.has_fraction |= bool(_HAS_FRACTION.search(text))
            if not words.first_printed and is_printed_value(text):
                words.first_printed = _Place(line, self._rows, text)
        elif kind is not Cell.NON_FINITE:
            self._counts[kind][index] += 1
        if kind is Cell.NON_FINITE or _NAMES_NON_FINITE.search(text):
            firsts = self._first_non_finite = self._first_non_finite or [None] * self._layout.width
            firsts[index] = firsts[index] or self._place(line, self._rows, text)
        return value

    def _non_finite_in(self, index: int) -> _Place | None:
        return self._first_non_finite[index] if self._first_non_finite else None

    def _heading(self, index: int) -> str:
        return self._layout.headings[index] if index < len(self._layout.headings) else ""

    def _name(self, index: int) -> str:
        heading = self._heading(index)[:_SHOWN_CHARACTERS]
        return f"column {index + 1}" + (f" ({heading!r})" if heading else "")

    def _is_label(self, index: int, values: NDArray[np.float64]) -> bool:
        if index not in self._words:
            # The row numbers that pandas and R write under an empty heading.
            is_index = index == 0 and any(self._layout.headings) and not self._heading(0)
            return is_index and bool(np.all(np.isfinite(values) & (values == np.floor(values))))
        finite = values[np.isfinite(values)]
        words = self._words[index].count
        numbers = self._rows - words - sum(counts[index] for counts in self._counts.values())
        return words > numbers and bool(np.all(finite == np.floor(finite)))

    def _unused(self) -> _Flags:
        """The columns with no heading, and nothing in any cell."""
        if Cell.EMPTY not in self._counts:
            return np.zeros(self._layout.width, np.bool_)
        unused: _Flags = np.asarray(self._counts[Cell.EMPTY]) == self._rows
        unused[[i for i, name in enumerate(self._layout.headings[: unused.size]) if name]] = False
        return unused

    def _margins(self, unused: _Flags) -> _Flags:
        """An empty column is NaN if it has a heading or, with no header, values on both sides."""
        if self._layout.headings:
            return unused
        leading = np.logical_and.accumulate(unused)
        return leading | np.logical_and.accumulate(unused[::-1])[::-1]

    def _doubts_about_margins(self, unused: _Flags) -> Iterator[str]:
        """pandas writes a column of NaN just as others write a spare separator."""
        if self._is_framed and unused[0] and unused[-1]:
            return
        for side, index in (("first", 0), ("last", -1)):
            if unused[index] and (side == "last" or not self._layout.headings):
                yield (
                    f"{self._path}: the {side} column is empty and has no heading, "
                    "so it was left out, not read as NaN"
                )

    def _refuse_strays(self, is_kept: _Flags, labels: list[int]) -> None:
        strays = [(words.first, i) for i, words in self._words.items() if is_kept[i]]
        if strays:
            place, index = min(strays, key=lambda stray: (stray[0].line, stray[1]))
            advice = f"; if that line is a header, pass --skip-rows {place.line}" * (place.row == 0)
            advice += "; if the text is garbled, pass --encoding" * (not place.text.isascii())
            raise FileError(
                f"{self._at(place, index)} is not a number "
                f"(cell [{place.row}, {np.count_nonzero(is_kept[:index])}] of the tensor){advice}"
            )
        for index, words in self._words_of(labels):
            if words.first.text.strip() in _ELLIPSES:
                raise FileError(
                    f"{self._at(words.first, index)} stands for values that were left out "
                    "in printing: save them all, with np.save or np.savetxt"
                )
            if (bad := self._non_finite_in(index)) and (words.has_fraction or words.first_printed):
                raise FileError(
                    f"{self._at(bad, index)} is in a column that mixes "
                    "numbers with text: keep only the numbers, or pass --delimiter"
                )

    def _doubts_about(self, labels: list[int]) -> Iterator[str]:
        for index, words in self._words_of(labels):
            if place := words.first_printed:
                yield f"{self._at(place, index)} is not read; its column has no NaN or Inf"
            elif (place := self._non_finite_in(index)) and (
                mentions_non_finite(place.text) or read_cell(place.text)[0] is Cell.NON_FINITE
            ):
                yield f"{self._at(place, index)} spells NaN or Inf, but was taken for a label"

    def _words_of(self, columns: list[int]) -> list[tuple[int, _Words]]:
        return [(index, self._words[index]) for index in columns if index in self._words]

    def _at(self, place: _Place, index: int) -> str:
        text = place.text.strip()[:_SHOWN_CHARACTERS]
        return f"{self._path}: row {place.line}, {self._name(index)}: {text!r}"
