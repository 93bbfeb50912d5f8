"""Which of the rows below a table's header are values: not its gaps, nor its closing remarks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ....errors import FileError
from ...options import EmptyRows
from .cells import Cell, is_value, kind_of, mentions_non_finite
from .rows import WHITESPACE, Row

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class Body:
    """The rows of values, and afterwards what must be said about those that were left out."""

    def __init__(
        self, path: Path, width: int, delimiter: str, empty_rows: EmptyRows | None
    ) -> None:
        self._path = path
        self._width = width
        self._delimiter = delimiter
        self._empty_rows = empty_rows
        self._remarks: list[Row] = []
        self._doubts: list[str] = []
        self._first_left_out: int | None = None  # the line of an empty row that may be NaN
        self._first_gap: int | None = None  # the same, between two values of a single column

    def value_rows(self, rows: Iterable[Row], *, has_header: bool) -> Iterator[Row]:
        blank_lines: list[Row] = []  # those that no row has followed yet
        last_line, last_label = 0, ""
        for row in rows:
            if row.spans_lines:
                self._refuse_open_quote(row)
            if not row.cells:
                if last_line or (has_header and self._width == 1):
                    blank_lines.append(row)
            elif row.is_empty and not (self._width == len(row.cells) == 1):
                if len(row.cells) > 1 and not self._remarks:
                    yield from self._empty([row], is_between=False)
            elif last_line and self._is_remark(row, row.line > last_line + 1):
                self._remarks.append(row)
            else:
                if blank_lines and (self._width == 1 or self._empty_rows):
                    yield from self._empty(blank_lines, is_between=bool(last_line))
                if has_header and not last_line and row.is_empty:
                    self._doubts.append(
                        f"line {row.line}, an empty cell, was read as NaN; if it only sets a "
                        f"title apart, pass --skip-rows {row.line}"
                    )
                yield from self._remarks
                yield row
                blank_lines.clear()
                self._remarks.clear()
                last_line, last_label = row.line, row.cells[0]
        if _SUMMARY.fullmatch(last_label := last_label.strip()):
            self._doubts.append(f"the last row, {last_label!r}, was read as values like the others")

    def finish(self, notes: list[str]) -> None:
        if self._first_gap:
            raise FileError(
                f"{self._path}: line {self._first_gap} is empty, which in a table of one column is "
                "how a spreadsheet writes an empty cell: scan with --empty-rows nan or "
                "--empty-rows skip, or write nan on such lines"
            )
        notes += (f"{self._path}: {doubt}" for doubt in self._doubts)
        if self._first_left_out:
            notes.append(
                f"{self._path}: empty rows were left out, not read as NaN; the first is line "
                f"{self._first_left_out} (--empty-rows nan reads them)"
            )
        if self._remarks:
            notes.append(self._note_on_remarks())

    def _empty(self, rows: list[Row], *, is_between: bool) -> Iterator[Row]:
        for row in rows:
            if self._empty_rows is EmptyRows.NAN:
                yield Row(row.line, [""] * self._width)
            elif self._empty_rows is None and is_between and row.is_empty_line:
                self._first_gap = self._first_gap or row.line
            elif self._empty_rows is None:
                self._first_left_out = self._first_left_out or row.line

    def _note_on_remarks(self) -> str:
        """A closing line such as 'final loss: nan' is a result, which must not pass for clean."""
        texts = [(row.line, " ".join(row.filled).strip()) for row in self._remarks]
        for line, text in texts:
            if kind_of(re.split(r"[\s:=]+", text)[-1]) is Cell.NON_FINITE:
                raise FileError(
                    f"{self._path}: line {line}, {text[:40]!r}, ends in NaN or Inf but is no row "
                    "of the table: make it one, or begin it with # if it is only a remark"
                )
        note = f"{self._path}: the text from line {self._remarks[0].line} on was left out"
        is_doubtful = any(mentions_non_finite(text) for _, text in texts)
        return note + ", though it mentions NaN or Inf" * is_doubtful

    def _is_remark(self, row: Row, is_set_apart: bool) -> bool:
        width, is_spaced = self._width, self._delimiter == WHITESPACE
        if len(row.cells) == width and not is_set_apart:
            return False
        words = row.cells if is_spaced else row.cells[0].split()
        is_prose = len(words) > 1 or (is_set_apart and width > 1)
        is_alone = len(words) != width if is_spaced else not any(map(is_value, row.cells))
        return is_prose and is_alone and kind_of(row.cells[0]) is Cell.WORD

    def _refuse_open_quote(self, row: Row) -> None:
        """A quote that is never closed swallows the rows after it."""
        for cell in row.cells:
            for line in cell.splitlines()[1:]:
                parts = line.split(self._delimiter)
                if len(parts) >= self._width and any(map(is_value, parts)):
                    raise FileError(f"{self._path}: a quote above line {row.line} is never closed")
