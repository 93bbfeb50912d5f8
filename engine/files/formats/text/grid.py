"""Collecting a table's values row by row, then choosing its numeric columns."""

from __future__ import annotations

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....errors import FileError
from ....tensors.axes import LabelledAxis
from ....wording import counted, some
from ...failures import NotTensorsError
from .cells import Cell, is_printed_value, mentions_non_finite, read_cell
from .dialect import Row
from .layout import Layout

_NAMES_NON_FINITE = re.compile(r"(?<![a-z])(nan|inf|infinity)(j|im?)?(?![a-z_])", re.IGNORECASE)
_HAS_FRACTION = re.compile(r"(?<![\w.])\d+[.,]\d+(?![\d.])")
_ELLIPSES = ("...", "…")
_SHOWN_CHARACTERS = 40
_SHOWN_LABELS = 8
_NAME_CHARACTERS = 100
_MOST_NAMED_ROWS = 100_000  # a name takes far more memory than a value


@dataclass(frozen=True, slots=True)
class _Place:
    line: int
    row: int
    text: str


@dataclass(slots=True)
class _Column:
    """What a column holds other than plain numbers."""

    kinds: Counter[Cell] = field(default_factory=Counter)
    first_word: _Place | None = None
    first_non_finite: _Place | None = None  # alone or inside a word, as in loss=nan
    first_printed: _Place | None = None  # such as (1+2j)
    has_fraction_in_word: bool = False


class Grid:
    def __init__(self, path: Path, layout: Layout, decimal: str) -> None:
        self._path = path
        self._layout = layout
        self._decimal = decimal
        self._values = array("d")
        self._columns = [_Column() for _ in range(layout.width)]
        self._rows = 0
        self.axes: tuple[str | None, ...] = ()  # once finished, if the rows or columns have names
        # The first column of words names the rows, or else an index in front.
        self._naming = next((i for i in range(layout.width) if i not in layout.numeric), 0)
        self._row_names: list[str] = []

    def add(self, row: Row) -> None:
        cells = self._fitted(row)
        values = [self._plain(cell) for cell in cells]
        if not math.isfinite(sum(values)):
            for index, value in enumerate(values):
                if not math.isfinite(value):
                    values[index] = self._read(row.line, index, cells[index])
        self._values.extend(values)
        self._rows += 1
        if self._rows <= _MOST_NAMED_ROWS:
            self._row_names.append(cells[self._naming].strip()[:_NAME_CHARACTERS])

    def finish(self, notes: list[str]) -> NDArray[np.float64]:
        values = np.frombuffer(self._values, np.float64).reshape(self._rows, self._layout.width)
        labels = [i for i in range(self._layout.width) if self._is_label(i, values[:, i])]
        kept = self._without_margins(sorted(set(range(self._layout.width)) - set(labels)))
        self._refuse_strays(kept, labels)
        if all(self._is_empty(index) and not self._heading(index) for index in kept):
            raise NotTensorsError(f"{self._path} is not a table of numbers: no column is numeric")
        if labels:
            names = some([self._name(index) for index in labels], _SHOWN_LABELS)
            notes.append(f"{self._path}: left out as labels: {names}")
            notes += self._doubts_about(labels)
        has_names = self._naming in labels and self._rows <= _MOST_NAMED_ROWS
        names_along = (
            self._row_names * has_names,
            [self._heading(i)[:_NAME_CHARACTERS] for i in kept],
        )
        if any(map(any, names_along)):
            self.axes = tuple(LabelledAxis("", one) if any(one) else None for one in names_along)
        return values if len(kept) == self._layout.width else values.take(kept, axis=1)

    def _fitted(self, row: Row) -> list[str]:
        """Rows may differ by separators at their end, but never by a value."""
        cells, width = row.cells, self._layout.width
        if len(cells) == width:
            return cells
        if len(cells) > width and not "".join(cells[width:]).strip():
            return cells[:width]
        spare = range(len(cells), width)
        is_margin = all(self._is_empty(index) and not self._heading(index) for index in spare)
        if spare and is_margin and (self._rows or self._layout.headings):
            return cells + [""] * len(spare)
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
        column = self._columns[index]
        if kind is Cell.WORD:
            column.first_word = column.first_word or _Place(line, self._rows, text)
            column.has_fraction_in_word |= bool(_HAS_FRACTION.search(text))
            if not column.first_printed and is_printed_value(text):
                column.first_printed = _Place(line, self._rows, text)
        if kind is Cell.NON_FINITE or _NAMES_NON_FINITE.search(text):
            column.first_non_finite = column.first_non_finite or _Place(line, self._rows, text)
        column.kinds[kind] += 1
        return value

    def _is_empty(self, index: int) -> bool:
        return self._columns[index].kinds[Cell.EMPTY] == self._rows

    def _heading(self, index: int) -> str:
        return self._layout.headings[index] if index < len(self._layout.headings) else ""

    def _name(self, index: int) -> str:
        heading = self._heading(index)[:_SHOWN_CHARACTERS]
        return f"column {index + 1}" + (f" ({heading!r})" if heading else "")

    def _is_label(self, index: int, values: NDArray[np.float64]) -> bool:
        kinds = self._columns[index].kinds
        words = kinds[Cell.WORD]
        if not words:
            # The row numbers that pandas and R write under an empty heading.
            is_index = index == 0 and any(self._layout.headings) and not self._heading(0)
            return is_index and bool(np.all(np.isfinite(values) & (values == np.floor(values))))
        finite = values[np.isfinite(values)]
        numbers = self._rows - words - kinds[Cell.EMPTY] - kinds[Cell.MISSING]
        return words > numbers and bool(np.all(finite == np.floor(finite)))

    def _without_margins(self, columns: list[int]) -> list[int]:
        """An empty column is NaN if it has a heading or, with no header, values on both sides."""
        if self._layout.headings:
            return [i for i in columns if self._heading(i) or not self._is_empty(i)]
        used = [i for i in range(self._layout.width) if not self._is_empty(i)]
        return [i for i in columns if used and used[0] <= i <= used[-1]]

    def _refuse_strays(self, kept: list[int], labels: list[int]) -> None:
        strays = [(place, i) for i in kept if (place := self._columns[i].first_word)]
        if strays:
            place, index = min(strays, key=lambda stray: stray[0].line)
            advice = f"; if that line is a header, pass --skip-rows {place.line}" * (place.row == 0)
            raise FileError(
                f"{self._at(place, index)} is not a number "
                f"(cell [{place.row}, {kept.index(index)}] of the tensor){advice}"
            )
        for index in labels:
            column = self._columns[index]
            if column.first_word and column.first_word.text.strip() in _ELLIPSES:
                raise FileError(
                    f"{self._at(column.first_word, index)} stands for values that were left out "
                    "in printing: save them all, with np.save or np.savetxt"
                )
            if column.first_non_finite and (column.has_fraction_in_word or column.first_printed):
                raise FileError(
                    f"{self._at(column.first_non_finite, index)} is in a column that mixes "
                    "numbers with text: keep only the numbers, or pass --delimiter"
                )

    def _doubts_about(self, labels: list[int]) -> Iterator[str]:
        for index in labels:
            column = self._columns[index]
            if place := column.first_printed:
                yield f"{self._at(place, index)} is not read; its column has no NaN or Inf"
            elif (place := column.first_non_finite) and (
                mentions_non_finite(place.text) or read_cell(place.text)[0] is Cell.NON_FINITE
            ):
                yield f"{self._at(place, index)} spells NaN or Inf, but was taken for a label"

    def _at(self, place: _Place, index: int) -> str:
        text = place.text.strip()[:_SHOWN_CHARACTERS]
        return f"{self._path}: row {place.line}, {self._name(index)}: {text!r}"
