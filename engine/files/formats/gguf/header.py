"""A GGUF file's header.

`gguf.GGUFReader` maps the file, which kills the process if the file shrinks, and makes two arrays
for each word of the vocabulary. This steps over the metadata's text and lists of integers.
"""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass
from io import BufferedReader
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ....errors import FileError
from ....file_versions import FileVersion
from ...failures import truncated
from ...limits import MAX_GGUF_FLOATS, MAX_NESTING
from ...storage import Shape

_ByteOrder = Literal["<", ">"]

_MAGIC = b"GGUF"
_VERSIONS = (2, 3)
_DEFAULT_ALIGNMENT = 32
_LONGEST_NAME = 65_535  # the format's own limit on a key
_STRING, _ARRAY = 8, 9
_FLOATS = (6, 12)
# The other types of a metadata value, by number, as `struct` spells them.
_SCALARS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))


@dataclass(frozen=True, slots=True)
class Entry:
    """What the header says of one tensor."""

    name: str
    shape: Shape  # in numpy's order, which is the reverse of the file's
    type_number: int
    offset: int  # from the start of the data


@dataclass(frozen=True, slots=True)
class Header:
    entries: list[Entry]
    byte_order: _ByteOrder
    alignment: int
    data_start: int
    split_count: int
    floats: dict[str, NDArray[Any]]  # the metadata's, by key


def read_header(version: FileVersion) -> Header:
    with version.open() as file:
        return _Parser(version, file).header()


class _Parser:
    def __init__(self, version: FileVersion, file: BufferedReader) -> None:
        self._path, self._size, self._file = version.path, version.size, file
        self._order: _ByteOrder = "<"

    def header(self) -> Header:
        if not _MAGIC.startswith(self._file.read(len(_MAGIC))):
            raise FileError(f"{self._path} is damaged, or is not GGUF: it does not start like it")
        number = self._number("I")
        if not number & 0xFFFF:
            self._order, number = ">", int.from_bytes(number.to_bytes(4, "little"), "big")
        if number not in _VERSIONS:
            raise FileError(f"{self._path} is GGUF of version {number}: only 2 and 3 are read")
        tensors, keys = self._number("Q"), self._number("Q")
        self._need(tensors + keys)
        metadata = {self._name(): self._value(self._number("I"), 0) for _ in range(keys)}
        entries = [self._entry() for _ in range(tensors)]
        alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment <= 0 or alignment.bit_count() != 1:
            raise FileError(f"{self._path} is damaged: its alignment is not a power of two")
        end = self._file.tell()
        splits = count if isinstance(count := metadata.get("split.count"), int) else 1
        floats = {key: x for key, x in metadata.items() if isinstance(x, np.ndarray)}
        return Header(entries, self._order, alignment, end + -end % alignment, splits, floats)

    def _entry(self) -> Entry:
        name, rank = self._name(), self._number("I")
        self._need(8 * rank)
        shape = [self._number("Q") for _ in range(rank)]
        return Entry(name, tuple(reversed(shape)), self._number("I"), self._number("Q"))

    def _value(self, kind: int, depth: int) -> int | NDArray[Any] | None:
        if kind in _FLOATS:
            return self._floats(kind, 1)
        if kind in _SCALARS:
            return self._number(_SCALARS[kind])
        if kind == _STRING:
            self._skip(self._number("Q"))
            return None
        if kind != _ARRAY or depth > MAX_NESTING:
            raise FileError(f"{self._path} is damaged: its metadata has a value of no known type")
        inner, count = self._number("I"), self._number("Q")
        if inner in _FLOATS:
            return self._floats(inner, count)
        if inner in _SCALARS:
            self._skip(count * struct.calcsize(f"<{_SCALARS[inner]}"))
            return None
        self._need(8 * count)
        items = (self._value(inner, depth + 1) for _ in range(count))
        nested = [item for item in items if isinstance(item, np.ndarray)]
        return np.concatenate(nested) if nested else None

    def _floats(self, kind: int, count: int) -> NDArray[Any]:
        dtype = np.dtype(self._order + _SCALARS[kind])
        self._need(count * dtype.itemsize)
        if count > MAX_GGUF_FLOATS:
            raise FileError(f"{self._path} is damaged: its metadata claims {count:,} floats")
        return np.frombuffer(self._file.read(count * dtype.itemsize), dtype)

    def _name(self) -> str:
        length = self._number("Q")
        self._need(length)
        if length > _LONGEST_NAME:
            raise FileError(f"{self._path} is damaged: it claims a name of {length:,} bytes")
        return self._file.read(length).decode()

    def _number(self, code: str) -> int:
        layout = self._order + code
        data = self._file.read(width := struct.calcsize(layout))
        if len(data) < width:
            raise FileError(f"{self._path} is truncated: it ends inside its GGUF header")
        number: int = struct.unpack(layout, data)[0]
        return number

    def _skip(self, nbytes: int) -> None:
        if nbytes > self._size:  # a smaller overrun shows at the next read
            self._need(nbytes)
        self._file.seek(nbytes, os.SEEK_CUR)

    def _need(self, nbytes: int) -> None:
        if (end := self._file.tell() + nbytes) > self._size:
            raise truncated(self._path, end, self._size)
