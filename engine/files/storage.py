"""Where a tensor's values lie, and how to fetch them whole or a chunk at a time."""

from __future__ import annotations

import math
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import FileError
from ..tensors.chunks import CHUNK_BYTES
from ..tensors.dtypes import FLOAT_FORMATS, dtype_named
from .failures import reading
from .limits import MAX_UNPACKED_BYTES

Shape: TypeAlias = tuple[int, ...]

# A map holds a file descriptor, which thousands of small tensors would exhaust.
_MAP_FROM_BYTES = 4 << 20
# A map also skips a zip's checksum, so only members too large to copy get one.
_MAP_MEMBER_FROM_BYTES = 64 << 20


def is_packed(dtype: str) -> bool:
    """Whether files keep several values of this type in a byte. None of them has NaN or Inf."""
    return bool(re.match(r"float[46]_|u?int[124]$", dtype))


def check_unpacked(nbytes: int, what: str) -> None:
    """A small file must not be able to ask for all of the machine's memory."""
    if nbytes > MAX_UNPACKED_BYTES:
        raise FileError(
            f"{what} unpacks to {nbytes:,} bytes, past the limit of "
            f"{MAX_UNPACKED_BYTES >> 30} GiB: save it as a plain, uncompressed array"
        )


def carrier_of(dtype: str) -> np.dtype[Any]:
    """The numpy dtype that holds the bytes of `dtype`, found without importing ml_dtypes."""
    layout = FLOAT_FORMATS.get(dtype)
    return layout.unsigned_dtype if layout else dtype_named(dtype)


@dataclass(frozen=True, slots=True, kw_only=True)
class Stream(ABC):
    """Values that follow one another in a file."""

    path: Path
    offset: int
    carrier: np.dtype[Any]  # the dtype on disk, or unsigned integers of its width
    order: Literal["C", "F"] = "C"

    @abstractmethod
    def chunks(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        """Elements `start` to `stop` in stored order. A chunk is valid until the next is taken."""

    @abstractmethod
    def _is_mapped(self, nbytes: int) -> bool: ...

    @property
    def _chunk_length(self) -> int:
        return max(1, CHUNK_BYTES // max(1, self.carrier.itemsize))

    def read(self, shape: Shape) -> NDArray[Any]:
        size = math.prod(shape)
        if self._is_mapped(size * self.carrier.itemsize):
            return np.asarray(
                np.memmap(self.path, self.carrier, "r", self.offset, shape, self.order)
            )
        check_unpacked(
            size * self.carrier.itemsize, f"{self.path}: an array of shape {list(shape)}"
        )
        values = np.empty(size, self.carrier)
        filled = 0
        for chunk in self.chunks(0, size):
            values[filled : filled + chunk.size] = chunk
            filled += chunk.size
        return values.reshape(shape, order=self.order)


@dataclass(frozen=True, slots=True, kw_only=True)
class Extent(Stream):
    """A plain run of bytes, any part of which can be read alone."""

    def chunks(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        # Unlike a map, one reused buffer neither grows nor kills the process if the file shrinks.
        width = self.carrier.itemsize
        buffer = np.empty(min(self._chunk_length, stop - start) * width, np.uint8)
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self.offset + start * width)
            for first in range(start, stop, self._chunk_length):
                part = buffer[: (stop - first) * width]
                if file.readinto(part.data) != part.size:
                    raise FileError(f"{self.path} was cut short while it was being read")
                yield part.view(self.carrier)

    def _is_mapped(self, nbytes: int) -> bool:
        return nbytes >= _MAP_FROM_BYTES


@dataclass(frozen=True, slots=True, kw_only=True)
class ZipMember(Stream):
    """An array in a zip. It is read from its start, and its checksum is tested at its end."""

    info: zipfile.ZipInfo
    header_bytes: int  # between the start of the member and its values

    def chunks(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        width = self.carrier.itemsize
        with open_member(self.path, self.info, self.offset - self.header_bytes) as member:
            member.read(self.header_bytes + start * width)
            for first in range(start, stop, self._chunk_length):
                wanted = min(self._chunk_length, stop - first) * width
                data = member.read(wanted)
                if len(data) != wanted:
                    raise FileError(f"{self.path} is damaged: {self.info.filename} ends early")
                yield np.frombuffer(data, self.carrier)

    def _is_mapped(self, nbytes: int) -> bool:
        return self.info.compress_type == zipfile.ZIP_STORED and nbytes >= _MAP_MEMBER_FROM_BYTES


@contextmanager
def open_member(path: Path, info: zipfile.ZipInfo, offset: int) -> Iterator[zipfile.ZipExtFile]:
    """Open the member whose data is at `offset`, without listing the whole zip again."""
    with reading(path), path.open("rb") as file:
        file.seek(offset)
        with zipfile.ZipExtFile(file, "r", info) as member:
            yield member


@dataclass(frozen=True, slots=True)
class Computed:
    """Values that have to be decoded, or that another library holds."""

    compute: Callable[[], NDArray[Any]]

    def read(self, shape: Shape) -> NDArray[Any]:
        return self.compute().reshape(shape)


@dataclass(frozen=True, slots=True)
class Sparse:
    """Zeros, but for `values` at the ascending C-order `places`."""

    values: NDArray[Any]
    places: NDArray[np.int64]

    @classmethod
    def of(cls, values: NDArray[Any], indices: NDArray[Any], shape: Shape) -> Sparse:
        """`indices` are flat, or have a row for each leading axis. ValueError if they misfit."""
        inner = math.prod(values.shape[1:])
        outer = shape[: len(indices)] if indices.ndim == 2 else (math.prod(shape),)
        starts = np.asarray(np.ravel_multi_index(tuple(np.atleast_2d(indices)), outer), np.int64)
        if len(starts) != len(values) or math.prod(outer) * inner != math.prod(shape):
            raise ValueError("the indices do not match the values")
        places = (starts[:, None] * inner + np.arange(inner)).reshape(-1)
        order = np.argsort(places)
        return cls(values.reshape(-1)[order], places[order])

    def read(self, shape: Shape) -> NDArray[Any]:
        size = math.prod(shape)
        check_unpacked(size * self.values.itemsize, f"a sparse tensor of shape {list(shape)}")
        dense = np.zeros(size, self.values.dtype)
        dense[self.places] = self.values
        return dense.reshape(shape)


Storage: TypeAlias = Extent | ZipMember | Computed | Sparse
