"""CSV, TSV and plain text, read as one two-dimensional float64 tensor."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from io import TextIOWrapper
from itertools import compress, count, repeat
from pathlib import Path
from typing import TextIO

from ....access import AccessPolicy
from ....errors import FileError
from ....file_versions import FileVersion
from ...encodings import encoding_of_file
from ...failures import NotTensorsError
from ...limits import MAX_LINE_CHARACTERS
from ...options import EmptyRows, ReadOptions
from ...storage import Computed
from ...tensor import Contents, NamedTensor
from .body import Body
from .cells import is_printed_value, is_value, mentions_non_finite
from .dialect import choose_decimal, choose_delimiter
from .grid import Grid
from .layout import Layout, find_layout, is_counting
from .rows import Line, Row, rows_of

# The dialect and the layout are judged on this much of the file.
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000
_FEWEST_SAMPLE_LINES = 6

_COMMENT = re.compile(r"\s*((#+|%+|//)(\s|$)|```)")
_NOT_CONTENT = re.compile(r"\x1b\[[\d;]*m|\x1a")  # a terminal's colours, and DOS's end of file
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_EMPTY_CELL = re.compile(r'(^|[,;\t])[,;\t]|([,;\t]|^"")$')
_FRACTION = re.compile(r"(?<![\w@.])\d+[.,]\d+")
_BRACKETS = re.compile(r"^\s*(\w+\()?\[[\[\s]*|\][\]\s]*[,)]?\s*$")


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    notes: list[str] = []
    with version.open() as binary:
        encoding = options.encoding or encoding_of_file(binary)
        # A stray byte in a label is no reason to refuse the numbers, and no number can hold one.
        errors = "strict" if options.encoding else "replace"
        file = TextIOWrapper(binary, encoding, errors, newline="")
        try:
            grid, body = _parse(path, partial(_lines, path, file, options), options, notes)
        except csv.Error as error:
            raise FileError(
                f"{path} has an enormous cell: close its quotes, or pass --delimiter"
            ) from error
        except UnicodeError as error:
            raise FileError(f"{path} is not {encoding} text: pass another --encoding") from error
        finally:
            file.detach()  # or it would close the version's file
    values = grid.finish(notes)
    body.finish(notes)
    values.flags.writeable = False
    storage = Computed(lambda: values)
    tensor = NamedTensor(path, path.stem, "float64", values.shape, storage, grid.axes)
    return Contents((tensor,), notes=tuple(notes))


def _lines(path: Path, file: TextIO, options: ReadOptions) -> Iterator[Line]:
    """The file's lines from its start, without comments and the skipped rows."""
    file.seek(0)
    ended_in_return = False
    for number in count(1):
        if not (text := file.readline(MAX_LINE_CHARACTERS)):
            return
        # Python's csv module on Windows often ends a row with \r\r\n, which is no empty line.
        is_doubled = ended_in_return and text == "\r\n"
        ended_in_return = text.endswith("\r")
        if is_doubled or number <= (options.skip_rows or 0):
            continue
        if len(text) == MAX_LINE_CHARACTERS:
            raise FileError(
                f"{path}: line {number} is past the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        if number == 1:  # a byte-order mark that the codec left, perhaps misread as Windows-1252
            text = text.removeprefix("\ufeff").removeprefix("ï»¿")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not _COMMENT.match(text := _NOT_CONTENT.sub("", text)) and text:
            yield number, text


@dataclass(frozen=True, slots=True)
class _Form:
    """How a table was written, as its first lines show."""

    delimiter: str
    decimal: str
    layout: Layout
    above: int  # the last line that is not part of the table's body
    is_printed: bool  # an array in brackets


def _parse(
    path: Path, lines: Callable[[], Iterator[Line]], options: ReadOptions, notes: list[str]
) -> tuple[Grid, Body]:
    form = _find_form(path, lines(), options, notes)
    grid = Grid(path, form.layout, form.decimal, is_framed=form.delimiter == "|")
    # numpy prints blank lines between the planes of an array.
    empty_rows = EmptyRows.SKIP if form.is_printed else options.empty_rows
    body = Body(path, form.layout.width, form.delimiter, empty_rows)
    below = (line for line in lines() if line[0] > form.above)
    rows = rows_of(_unbracketed(below) if form.is_printed else below, form.delimiter)
    for row in body.value_rows(rows, has_header=form.layout.start > 0):
        grid.add(row)
    return grid, body


def _find_form(path: Path, lines: Iterator[Line], options: ReadOptions, notes: list[str]) -> _Form:
    sample, only_tabs = _take_sample(lines)
    delimiter, above = options.delimiter, 0
    if sample and (declared := _EXCEL_SEPARATOR.fullmatch(sample[0][1])):
        delimiter = delimiter or declared[1]
        above, _ = sample.pop(0)
    if is_printed := all(re.match(r"\s*(\w+\()?\[", text) for _, text in sample):
        sample = list(_unbracketed(sample))
    delimiter = delimiter or choose_delimiter(path, sample, options.decimal, notes)
    first_rows = [row for row in rows_of(sample, delimiter) if not row.is_empty]
    layout = find_layout(first_rows, has_preamble=options.skip_rows is None)
    _refuse_printed_values(path, first_rows[: layout.start] if layout else first_rows, layout)
    if layout is None:
        _refuse_empty_cells(path, sample + only_tabs)
        if any("\0" in text for _, text in sample):
            raise FileError(f"{path} is not a table of numbers, or needs --encoding")
        raise NotTensorsError(f"{path} is not a table of numbers: its first rows hold none")
    full = [row for row in first_rows[layout.start :] if len(row.cells) >= layout.width]
    columns = zip(*(zip(repeat(row.line), row.cells) for row in full), strict=False)
    numeric = compress(columns, layout.numeric)
    decimal = options.decimal or choose_decimal(path, numeric, delimiter, notes)
    if options.skip_rows is None:
        notes += _doubts_about_the_start(path, first_rows, layout)
    above = first_rows[layout.start - 1].line if layout.start else above
    return _Form(delimiter, decimal, layout, above, is_printed)


def _take_sample(lines: Iterator[Line]) -> tuple[list[Line], list[Line]]:
    """The first lines with any text, and apart from them the empty rows of a TSV."""
    sample: list[Line] = []
    only_tabs: list[Line] = []
    characters = 0
    for line in lines:
        if not line[1].isspace():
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
    if layout.has_dashes:
        dashes = rows[layout.start - 1].line
        yield (
            f"{path}: the dashes of line {dashes} were left out as a row of units; "
            f"if they are missing values, pass --skip-rows {dashes - 1}"
        )
    left_out = (cell for row in rows[: layout.start] for cell in row.cells)
    if layout.width == 1:  # where a spoilt first value, such as "about 1.5", looks like a heading
        left_out = (word for cell in left_out for word in [cell, *_FRACTION.findall(cell)])
    if any(is_value(cell) or mentions_non_finite(cell) for cell in left_out):
        yield (
            f"{path}: the lines above line {first.line} were left out as a title and header; "
            "--skip-rows says where the values start"
        )
