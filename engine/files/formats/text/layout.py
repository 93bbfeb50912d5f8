"""Where the numbers start: below any title and header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, islice

from .cells import Cell, is_value, kind_of
from .rows import Row

_LONGEST_PREAMBLE = 50


@dataclass(frozen=True, slots=True)
class Layout:
    start: int  # the index, in the sample, of the first row of values
    width: int
    headings: list[str]  # one for each column; empty without a header
    numeric: bytes  # for each column, whether it looks numeric in the sample
    has_dashes: bool = False  # whether a row of them was taken for units, though it may be NaN


def find_layout(rows: Sequence[Row], *, has_preamble: bool) -> Layout | None:
    """None when no row has a value. `rows` are the file's first, without the empty ones."""
    kinds = [bytes(map(kind_of, row.cells)) for row in rows]
    body = [kind for kind, row in zip(kinds, rows, strict=True) if any(map(is_value, row.cells))]
    if not body:
        return None
    # Of widths that are equally common, a row without words and then a later row is believed.
    preferred = sorted(body, key=lambda row: Cell.WORD not in row)
    [(width, _)] = Counter(map(len, reversed(preferred))).most_common(1)
    columns = zip(*(row for row in body if len(row) == width), strict=True)
    numeric = bytes(
        2 * column.count(Cell.WORD) <= len(column) - column.count(Cell.EMPTY) for column in columns
    )
    if not has_preamble:
        return Layout(0, width, [], numeric)
    # R leaves out the heading of its row names, which are words or count from 1.
    names = [row.cells[0] for row in rows if len(row.cells) == width]
    has_row_names = width > 2 and (not numeric[0] or is_counting(["0", *names]))
    header = _find_header(kinds, numeric, width, has_row_names)
    if header is not None:
        below = rows[header + 1]
        is_units = header + 2 < len(rows) and all(cell.strip() == "-" for cell in below.filled)
        headings = _aligned(rows[header].cells, width)
        return Layout(header + 1 + is_units, width, headings, numeric, has_dashes=is_units)
    start = 0
    while start < len(rows) - 1 and _is_title(kinds[start], numeric, width, _is_apart(rows, start)):
        start += 1
    first = rows[start].cells
    if not first[0] and is_counting(islice(first, 1, None)) and start + 1 < len(rows):
        return Layout(start + 1, width, list(first), numeric)  # pandas' default header
    return Layout(start, width, [], numeric)


def is_counting(cells: Iterable[str]) -> bool:
    """Whether the cells are 0, 1, 2 and so on."""
    matches = (cell.strip() == str(index) for index, cell in enumerate(cells))
    return next(matches, False) and all(matches)


def _find_header(
    kinds: Sequence[bytes], numeric: bytes, width: int, has_row_names: bool
) -> int | None:
    """The last row of words that has nothing like a row of values above it."""
    header = None
    widest_above = 0
    for index, row in enumerate(kinds[: min(_LONGEST_PREAMBLE, len(kinds) - 1)]):
        filled = len(row) - row.count(Cell.EMPTY)
        row = bytes([Cell.EMPTY]) * (has_row_names and len(row) == width - 1) + row
        over_values = bytes(compress(row, numeric))
        words = over_values.count(Cell.WORD)
        is_all_words = words and Cell.NUMBER not in over_values and len(row) >= width
        if is_all_words and filled > max(widest_above, width > 2):
            header = index
        elif Cell.WORD not in row:
            break
        elif not words and len(row) <= width and (Cell.NUMBER in row or Cell.NON_FINITE in row):
            # "Epoch,5" may be a note above the header, if the header is wider.
            widest_above = max(widest_above, filled)
    return header


def _is_apart(rows: Sequence[Row], index: int) -> bool:
    """Whether an empty row follows this one, but not the next."""
    lines = [row.line for row in rows[index : index + 3]]
    return lines[1] > lines[0] + 1 and lines[-1] <= lines[1] + 1


def _is_title(row: bytes, numeric: bytes, width: int, is_apart: bool) -> bool:
    filled = row.replace(bytes([Cell.EMPTY]), b"")
    if filled[0] != Cell.WORD:
        return False
    if len(filled) == 1:
        return True
    has_words_over_values = Cell.WORD in compress(row, numeric)
    if len(row) == width:
        return has_words_over_values and is_apart
    return has_words_over_values or is_apart


def _aligned(cells: Sequence[str], width: int) -> list[str]:
    headings = [""] * (len(cells) == width - 1) + [" ".join(cell.split()) for cell in cells]
    return headings[:width]
