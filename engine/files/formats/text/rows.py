"""Splitting lines into rows of cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

Line = tuple[int, str]  # its number in the file, from 1, and its text

WHITESPACE = " "
_RULE = re.compile(r"\s*[-=_+:| ]*[-=_]{3}[-=_+:| ]*\s*")
_PIECE_CHARACTERS = 1 << 14


class Row(NamedTuple):
    line: int
    cells: Sequence[str]  # none for a line that is empty, or all spaces
    spans_lines: bool = False  # a quoted cell holds a line break
    is_empty_line: bool = False  # without even a space

    @property
    def filled(self) -> Iterator[str]:
        return filter(str.strip, self.cells)

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


def rows_of(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Split lines into cells, leaving out rules such as |---|---|."""
    number = taken = 0
    text = ""
    long_line: Sequence[str] = ()

    def texts() -> Iterator[str]:
        nonlocal number, text, taken, long_line
        for number, text in lines:  # noqa: B007
            if text.lstrip()[:1] in "-=_+:|" and _RULE.fullmatch(text):
                continue
            taken += 1
            if taken == 1 and text.isspace() and (delimiter != "\t" or "\t" not in text):
                yield ""
            elif taken == 1 and len(text) > 2 * _PIECE_CHARACTERS and text.count('"') % 2 == 0:
                long_line = _LongLine(text, delimiter)
                yield ""
            else:
                yield " ".join(text.split()) if delimiter == WHITESPACE else text

    for cells in _split(texts(), delimiter):
        yield Row(number, long_line or cells, taken > 1, text == "\n")
        taken, long_line = 0, ()


def _split(texts: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(texts, delimiter=delimiter, skipinitialspace=True)


class _LongLine(Sequence[str]):
    """The cells of a long line, split anew at each reading: a string costs 60 bytes."""

    def __init__(self, text: str, delimiter: str) -> None:
        self._text = text
        self._delimiter = delimiter
        self._length = sum(map(len, self._batches()))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._batches())

    def __getitem__(self, index: Any) -> Any:
        wanted = range(self._length)[index]
        if isinstance(wanted, range):
            return list(islice(self, wanted.start, wanted.stop, wanted.step))
        return next(islice(self, wanted, None))

    def _batches(self) -> Iterator[list[str]]:
        # csv itself carries a quoted cell over a cut. Any other cut leaves a false empty cell.
        batches = _split(self._pieces(), self._delimiter)
        batch = next(batches)
        for following in batches:
            yield batch[:-1]
            batch = following
        yield batch

    def _pieces(self) -> Iterator[str]:
        """The line, cut after a separator now and then."""
        text, is_spaced = self._text, self._delimiter == WHITESPACE
        cut = re.compile(r"\s(?=\S)" if is_spaced else rf"{re.escape(self._delimiter)}(?=.)")
        start = 0
        while start < len(text):
            found = cut.search(text, start + _PIECE_CHARACTERS)
            piece = text[start : found.end() if found else None]
            start += len(piece)
            yield " ".join(piece.split()) + " " * bool(found) if is_spaced else piece
