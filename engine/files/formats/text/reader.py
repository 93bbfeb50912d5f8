"""CSV, TSV and plain text, read as one two-dimensional float64 tensor."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from ....access import AccessPolicy
from ....errors import FileError
from ....file_versions import FileVersion
from ...failures import NotTensorsError
from ...identifying import encoding_of
from ...limits import MAX_LINE_CHARACTERS
from ...options import ReadOptions
from ...storage import Computed
from ...tensor import Contents, NamedTensor
from .cells import Cell, is_printed_value, is_value, kind_of, mentions_non_finite
from .dialect import WHITESPACE, Line, Row, choose_decimal, choose_delimiter, rows_of
from .grid import Grid
from .layout import Layout, find_layout, is_counting

# The dialect and the layout are judged on this much of the file.
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000
_FEWEST_SAMPLE_LINES = 6

_COMMENT = re.compile(r"\s*((#+|%+|//)(\s|$)|```)")
_NOT_CONTENT = re.compile(r"\x1b\[[\d;]*m|\x1a")  # a terminal's colours, and DOS's end of file
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_EMPTY_CELL = re.compile(r'(^|[,;\t])[,;\t]|([,;\t]|^"")$')
_BRACKETS = re.compile(r"^\s*(\w+\()?\[[\[\s]*|\][\]\s]*[,)]?\s*$")


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    with path.open("rb") as file:
        encoding = encoding_of(file.read(4))
    try:
        return _read_as(path, encoding, "strict", options)
    except UnicodeDecodeError:
        if not encoding.startswith("utf-8"):
            raise
        return _read_as(path, "cp1252" if encoding == "utf-8" else encoding, "replace", options)


def _read_as(path: Path, encoding: str, errors: str, options: ReadOptions) -> Contents:
    notes: list[str] = []
    with path.open(encoding=encoding, errors=errors) as file:
        try:
            values, axes = _parse(path, _lines(path, file, options.skip_rows or 0), options, notes)
        except csv.Error as error:
            raise FileError(
                f"{path} has an enormous cell: close its quotes, or pass --delimiter"
            ) from error
    values.flags.writeable = False
    tensor = NamedTensor(path, path.stem, "float64", values.shape, Computed(lambda: values), axes)
    return Contents((tensor,), notes=tuple(notes))


def _lines(path: Path, file: TextIO, skip: int) -> Iterator[Line]:
    texts = iter(partial(file.readline, MAX_LINE_CHARACTERS), "")
    for number, text in islice(enumerate(texts, start=1), skip, None):
        if len(text) == MAX_LINE_CHARACTERS:
            raise FileError(
                f"{path}: line {number} is past the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        if not _COMMENT.match(text) and (text := _NOT_CONTENT.sub("", text)):
            yield number, text


def _parse(
    path: Path, lines: Iterator[Line], options: ReadOptions, notes: list[str]
) -> tuple[NDArray[np.float64], tuple[str | None, ...]]:
    sample, only_tabs = _take_sample(lines)
    delimiter = options.delimiter
    if sample and (declared := _EXCEL_SEPARATOR.fullmatch(sample[0][1])):
        delimiter = delimiter or declared[1]
        del sample[0]
    if all(re.match(r"\s*(\w+\()?\[", text) for _, text in sample):  # a printed array
        sample, lines = list(_unbracketed(sample)), _unbracketed(lines)
    delimiter = delimiter or choose_delimiter(path, sample, options.decimal, notes)
    first_rows = [row for row in rows_of(sample, delimiter) if row.filled]
    layout = find_layout(first_rows, has_preamble=options.skip_rows is None)
    _refuse_printed_values(path, first_rows[: layout.start] if layout else first_rows, layout)
    if layout is None:
        _refuse_empty_cells(path, sample + only_tabs)
        raise NotTensorsError(f"{path} is not a table of numbers: its first rows hold none")
    body = first_rows[layout.start :]
    full = [row for row in body if len(row.cells) >= layout.width]
    columns = ([(row.line, row.cells[i]) for row in full] for i in layout.numeric)
    grid = Grid(path, layout, options.decimal or choose_decimal(path, columns, delimiter, notes))
    if options.skip_rows is None:
        notes += _doubts_about_the_start(path, first_rows, layout)
    above = first_rows[layout.start - 1].line if layout.start else 0
    first_lines = sorted(sample + only_tabs)
    rows = (row for row in rows_of(chain(first_lines, lines), delimiter) if row.line > above)
    for row in _value_rows(path, rows, layout.width, delimiter, above, notes):
        grid.add(row)
    return grid.finish(notes), grid.axes


def _take_sample(lines: Iterator[Line]) -> tuple[list[Line], list[Line]]:
    """The first lines with any text, and apart from them the empty rows of a TSV."""
    sample: list[Line] = []
    only_tabs: list[Line] = []
    characters = 0
    for line in lines:
        if line[1].strip():
            sample.append(line)
            characters += len(line[1])
        elif "\t" in line[1] and len(only_tabs) < _SAMPLE_LINES:
            only_tabs.append(line)
        is_long = characters > _SAMPLE_CHARACTERS and len(sample) >= _FEWEST_SAMPLE_LINES
        if is_long or len(sample) == _SAMPLE_LINES:
            break
    return sample, only_tabs


def _unbracketed(lines: Iterable[Line]) -> Iterator[Line]:
    return ((number, _BRACKETS.sub("", text)) for number, text in lines)


def _refuse_printed_values(path: Path, unread: list[Row], layout: Layout | None) -> None:
    """Values such as tensor(nan) must not pass for a header, or their file for prose."""
    for row in unread:
        for index, cell in enumerate(row.cells):
            if is_printed_value(cell):
                advice = f"; if that line is a header, pass --skip-rows {row.line}" * bool(layout)
                raise FileError(
                    f"{path}: row {row.line}, column {index + 1}: {cell.strip()[:40]!r} is not a "
                    f"plain real number: save such values as .npy{advice}"
                )


def _refuse_empty_cells(path: Path, lines: list[Line]) -> None:
    """A table of nothing but NaN must not pass for prose, which a folder's scan passes over."""
    if sum(bool(_EMPTY_CELL.search(text)) for _, text in lines) >= max(1, len(lines) - 1):
        raise FileError(
            f"{path} has empty cells and no number in its first rows: "
            "if those cells are NaN, spell them nan"
        )


def _doubts_about_the_start(path: Path, rows: list[Row], layout: Layout) -> Iterator[str]:
    first = rows[layout.start]
    if (
        not layout.headings
        and first is not rows[-1]
        and layout.width > 2
        and is_counting(first.cells)
    ):
        yield (
            f"{path}: line {first.line} was read as values; "
            f"if it numbers the columns, pass --skip-rows {first.line}"
        )
    left_out = (cell for row in rows[: layout.start] for cell in row.cells)
    if any(is_value(cell) or mentions_non_finite(cell) for cell in left_out):
        yield (
            f"{path}: the lines above line {first.line} were left out as a title and header; "
            "--skip-rows says where the values start"
        )


def _value_rows(
    path: Path, rows: Iterable[Row], width: int, delimiter: str, above: int, notes: list[str]
) -> Iterator[Row]:
    """Without empty rows, and without the remarks that close a table. `above` ends its header."""
    remarks: list[Row] = []
    gap: int | None = None
    last_line = 0
    for row in rows:
        joined = "".join(row.cells)
        if "\n" in joined:
            _refuse_open_quote(path, row, width, delimiter)
        if not joined.strip() and not (width == 1 and row.cells == [""]):
            if len(row.cells) > 1:
                gap = gap or row.line
        elif last_line and _is_remark(row, width, delimiter, row.line > last_line + 1):
            remarks.append(row)
        else:
            if width == 1 and 0 < (last_line or above) < row.line - 1:
                gap = gap or (last_line or above) + 1
            yield from remarks
            yield row
            remarks.clear()
            last_line = row.line
    if gap:
        notes.append(f"{path}: empty rows were left out, not read as NaN; the first is line {gap}")
    if remarks:
        notes.append(_note_on_remarks(path, remarks))


def _note_on_remarks(path: Path, remarks: list[Row]) -> str:
    """A closing line such as 'final loss: nan' is a result, which must not pass for clean."""
    note = f"{path}: the text from line {remarks[0].line} on was left out"
    texts = [(row.line, " ".join(row.filled).strip()) for row in remarks]
    for line, text in texts:
        if kind_of(re.split(r"[\s:=]+", text)[-1]) is Cell.NON_FINITE:
            raise FileError(
                f"{path}: line {line}, {text[:40]!r}, ends in NaN or Inf but is no row of the "
                "table: make it one, or begin it with # if it is only a remark"
            )
    return note + ", though it mentions NaN or Inf" * any(mentions_non_finite(t) for _, t in texts)


def _is_remark(row: Row, width: int, delimiter: str, is_set_apart: bool) -> bool:
    if len(row.cells) == width and not is_set_apart:
        return False
    words = row.cells[0].split() if delimiter != WHITESPACE else row.cells
    is_prose = len(words) > 1 or (is_set_apart and width > 1)
    is_alone = not any(map(is_value, row.cells)) if delimiter != WHITESPACE else len(words) != width
    return is_prose and is_alone and kind_of(row.cells[0]) is Cell.WORD


def _refuse_open_quote(path: Path, row: Row, width: int, delimiter: str) -> None:
    """A quote that is never closed swallows the rows after it."""
    for cell in row.cells:
        for line in cell.splitlines()[1:]:
            parts = line.split(delimiter)
            if len(parts) >= width and any(map(is_value, parts)):
                raise FileError(f"{path}: a quote above line {row.line} is never closed")
