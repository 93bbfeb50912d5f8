"""What the user can tell us about files that do not describe themselves."""

from __future__ import annotations

import codecs
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import UsageError
from ..tensors.dtypes import dtype_name, is_numeric
from .storage import Shape, is_packed

_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_DECIMAL_WORDS = {"point": ".", ".": ".", "comma": ",", ",": ","}


class EmptyRows(StrEnum):
    """What an empty row among a table's numbers means."""

    NAN = "nan"
    SKIP = "skip"


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    dtype: str | None = None
    big_endian: bool = False
    shape: Shape | None = None  # one length may be -1
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    empty_rows: EmptyRows | None = None

    @classmethod
    def parse(
        cls,
        *,
        dtype: DTypeLike | None = None,
        shape: Sequence[int] | int | str | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        skip_rows: int | None = None,
        encoding: str | None = None,
        empty_rows: str | None = None,
    ) -> ReadOptions:
        """Check options as a person or a caller spells them."""
        if shape is not None and dtype is None:
            raise UsageError("--shape describes a raw dump, and needs --dtype too")
        if delimiter is not None:
            delimiter = _DELIMITER_WORDS.get(delimiter, delimiter)
            if not re.fullmatch(r'[^\w"\r\n.+-]', str(delimiter)):
                raise UsageError(
                    f"--delimiter is {delimiter!r}: give one separating character, tab or space"
                )
        if decimal is not None and decimal not in _DECIMAL_WORDS:
            raise UsageError(f"--decimal is {decimal!r}: give point or comma")
        if skip_rows is not None and not (isinstance(skip_rows, int) and skip_rows >= 0):
            raise UsageError(f"--skip-rows is {skip_rows!r}: give a number of lines, 0 or more")
        if empty_rows is not None and empty_rows not in tuple(EmptyRows):
            raise UsageError(f"--empty-rows is {empty_rows!r}: give nan or skip")
        name, big_endian = (None, False) if dtype is None else _parse_dtype(dtype)
        return cls(
            dtype=name,
            big_endian=big_endian,
            shape=None if shape is None else _parse_shape(shape),
            delimiter=delimiter,
            decimal=None if decimal is None else _DECIMAL_WORDS[decimal],
            skip_rows=skip_rows,
            encoding=None if encoding is None else _parse_encoding(encoding),
            empty_rows=None if empty_rows is None else EmptyRows(empty_rows),
        )

    def spelled(self) -> dict[str, Any]:
        """The keywords from which `parse` makes these options."""
        dtype = self.dtype
        if dtype and self.big_endian:
            dtype = np.dtype(dtype).newbyteorder(">").str
        return {
            "dtype": dtype,
            "shape": None if self.shape is None else f"[{','.join(map(str, self.shape))}]",
            "delimiter": {"\t": "tab", " ": "space"}.get(self.delimiter or "", self.delimiter),
            "decimal": self.decimal,
            "skip_rows": self.skip_rows,
            "encoding": self.encoding,
            "empty_rows": self.empty_rows and self.empty_rows.value,
        }

    def fits(self, shape: Shape) -> bool:
        """Whether `shape` is the one that was asked for, if any was."""
        wanted = shape if self.shape is None else self.shape
        return len(wanted) == len(shape) and all(
            asked in (-1, length) for asked, length in zip(wanted, shape, strict=True)
        )


NO_OPTIONS = ReadOptions()


def _parse_dtype(dtype: DTypeLike) -> tuple[str, bool]:
    spelled = dtype.removeprefix("torch.") if isinstance(dtype, str) else dtype
    try:
        name = dtype_name(spelled if isinstance(spelled, str) else np.dtype(spelled))
    except TypeError as error:
        raise UsageError(f"--dtype is {dtype!r}: give a name such as float32") from error
    if not is_numeric(name):
        raise UsageError(f"--dtype is {dtype!r}, which is not a type of number")
    if is_packed(name):
        raise UsageError(f"--dtype is {name}, which has no NaN or Inf and no agreed packing")
    return name, str(spelled).startswith(">")


def _parse_encoding(encoding: str) -> str:
    try:
        b"\0".decode(encoding, "replace")  # which refuses codecs that are not for text, as base64
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(
            f"--encoding is {encoding!r}: give a name such as utf-8, cp1251 or shift_jis"
        ) from error


def _parse_shape(shape: Sequence[int] | int | str) -> Shape:
    mistake = UsageError(f"--shape is {shape!r}: give lengths such as 8,768; one may be -1")
    try:
        if isinstance(shape, str):
            lengths = tuple(int(part) for part in re.findall(r"[^\s,x×()\[\]]+", shape))
        else:
            lengths = tuple(operator.index(length) for length in np.atleast_1d(shape))
    except (TypeError, ValueError) as error:
        raise mistake from error
    if min(lengths, default=0) < -1 or lengths.count(-1) > 1:
        raise mistake
    return lengths
