"""How a table was written: what separates its cells, and its decimal mark."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ....errors import FileError
from .cells import Cell, decimal_marks, is_value, kind_of
from .rows import WHITESPACE, Line, Row, rows_of

ONE_COLUMN = "\x1f"  # a separator that no text holds
# The likeliest first: a tab or a semicolon is seldom there by chance, but a comma may be a decimal.
_CANDIDATES = ("\t", ";", "|", ",", WHITESPACE)
_ANY_SEPARATOR = re.compile(r"[\s;|]+")
_DECIMAL_COMMA = re.compile(r"[-+−]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_NO_PAIR_OF_INTEGERS = re.compile(r"^-0,|,0\d|[eE]")


def choose_delimiter(
    path: Path, sample: Sequence[Line], decimal: str | None, notes: list[str]
) -> str:
    splits = {mark: _rows_with_values(sample, mark) for mark in (*_CANDIDATES, ONE_COLUMN)}
    lines_with_values = len({row.line for rows in splits.values() for row in rows})
    plausible = [
        mark
        for mark in _CANDIDATES
        if 2 * sum(len(row.cells) > 1 for row in splits[mark]) >= max(1, lines_with_values)
    ]
    clean = [mark for mark in plausible if not _leaves_numbers_joined(splits[mark], mark)]
    delimiter = next(iter(clean or plausible), ONE_COLUMN)
    if delimiter == "," and WHITESPACE in plausible and _are_decimal_commas(splits, decimal):
        return WHITESPACE
    if delimiter == "," and _is_one_column(path, sample, splits[","][0].line, decimal, notes):
        return ONE_COLUMN
    return delimiter


def choose_decimal(
    path: Path, columns: Iterable[Sequence[Line]], delimiter: str, notes: list[str]
) -> str:
    """`columns` are the numeric ones, with the line of each cell."""
    examples: dict[str, Line] = {}
    is_among_integers = False
    for column in columns:
        marked = [(line, text.strip()) for line, text in column if "," in text or "." in text]
        is_among_integers |= bool(marked) and any(text.strip().isdigit() for _, text in column)
        for line, text in marked:
            marks = decimal_marks(text)
            if marks not in examples or ("," in text and "," not in examples[marks][1]):
                examples[marks] = line, text
    evidence = [mark for mark in ".," if mark in examples]
    if len(evidence) == 1 or ".," not in examples:
        return next(iter(evidence), ".")
    line, text = examples[".,"]
    doubt = f"{path}: line {line}: the mark in {text!r} may be a decimal or a thousands mark"
    if evidence or ("," in text and delimiter != ";"):
        raise FileError(f"{doubt}: pass --decimal point or --decimal comma")
    if delimiter == ";" or is_among_integers:
        other = "point" if "," in text else "comma"
        notes.append(f"{doubt}; it was read as a decimal (--decimal {other} reads thousands)")
    return "," if "," in text else "."


def _rows_with_values(sample: Sequence[Line], delimiter: str) -> list[Row]:
    try:
        return [row for row in rows_of(sample, delimiter) if any(map(is_value, row.cells))]
    except csv.Error:  # the wrong delimiter makes one enormous cell of a long line
        return []


def _leaves_numbers_joined(rows: Sequence[Row], delimiter: str) -> bool:
    """Whether most rows have a cell such as "5 2", which shows that the real separator remains."""

    def is_joined(cell: str) -> bool:
        parts = _ANY_SEPARATOR.split(cell.strip())
        is_grouped = delimiter != "," and kind_of(cell) is Cell.NUMBER
        return len(parts) > 1 and not is_grouped and all(map(is_value, parts))

    return 2 * sum(any(map(is_joined, row.cells)) for row in rows) > len(rows)


def _are_decimal_commas(splits: dict[str, list[Row]], decimal: str | None) -> bool:
    """In `a 1,5` the space separates, and not the comma, if that explains more of the rows."""
    spaced = splits[WHITESPACE]
    if not {row.line for row in splits[","]} <= {row.line for row in spaced} or any(
        "," in cell and not is_value(cell) for row in spaced for cell in row.cells
    ):
        return False

    def regular(rows: list[Row]) -> int:
        return max(Counter(len(row.cells) for row in rows).values())

    has_lost_nan = any(
        kind_of(cell) is not Cell.NUMBER and is_value(cell)
        for row in spaced
        for cell in row.cells[1:]
    )
    return decimal == "," or has_lost_nan or regular(spaced) > regular(splits[","])


def _is_one_column(
    path: Path, sample: Sequence[Line], first: int, decimal: str | None, notes: list[str]
) -> bool:
    """Lines such as 1,5 are one column with decimal commas, or two columns of integers."""
    lines = [(number, text.strip()) for number, text in sample if text.strip()]
    start = sum(number < first for number, _ in lines)
    paired = [line for line in lines[start:] if "," in line[1]]
    alone = [line for line in lines[start:] if "," not in line[1]]
    if not paired or not all(_DECIMAL_COMMA.fullmatch(text) for _, text in paired):
        return False
    if decimal:
        return decimal == ","
    heading = lines[start - 1][1] if start else None
    if heading and "," in heading:
        return False
    if any(_NO_PAIR_OF_INTEGERS.search(text) for _, text in paired) or any(
        kind_of(text) in (Cell.NON_FINITE, Cell.MISSING) for _, text in alone
    ):
        return True
    number, text = paired[0]
    doubt = f"{path}: line {number}: {text!r} may be one number with a decimal comma, or two"
    if heading:
        notes.append(f"{doubt}; it was read as one, like its heading (--delimiter , reads two)")
        return True
    if alone:
        raise FileError(
            f"{doubt}, and line {alone[0][0]} has no comma: pass --decimal comma or --delimiter ,"
        )
    notes.append(f"{doubt}; it was read as two (--decimal comma reads one)")
    return False
