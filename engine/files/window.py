"""A part of a file, for a library that wants a whole one."""

from __future__ import annotations

import io
import os
from typing import Any


class Window(io.RawIOBase):
    """`length` bytes from `start` of an open file."""

    def __init__(self, file: io.BufferedReader, start: int, length: int) -> None:
        self._file, self._start, self._length = file, start, length
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._length)[whence]
        if position < 0:
            raise OSError("an offset lies before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + min(self._position, self._length))
        count = self._file.readinto(memoryview(buffer)[: max(0, self._length - self._position)])
        self._position += count
        return count
