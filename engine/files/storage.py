"""Where a tensor's values lie, and how to fetch them whole or a chunk at a time."""

from __future__ import annotations

import math
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import FileError
from ..file_versions import FileVersion, allocate
from ..tensors.chunks import CHUNK_BYTES
from ..tensors.dtypes import FLOAT_FORMATS, dtype_named
from .failures import reading
from .limits import MAX_UNPACKED_BYTES

if TYPE_CHECKING:
    from .tensor import NamedTensor

Shape: TypeAlias = tuple[int, ...]

# Only a member that is too large to copy cheaply is read without testing its checksum.
_UNCHECKED_MEMBER_BYTES = 64 << 20


def is_packed(dtype: str) -> bool:
    """Whether files keep several values of this type in a byte. None of them has NaN or Inf."""
    return bool(re.match(r"float[46]_|u?int[124]$", dtype))


def unpack_bits(packed: NDArray[np.uint8], bits: int, dtype: str) -> NDArray[Any]:
    """One byte for each value of a packed type, whose first value is in the lowest bits."""
    single = np.unpackbits(packed.reshape(-1), bitorder="little").reshape(-1, bits)
    return np.packbits(single, axis=1, bitorder="little").view(dtype_named(dtype))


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


def _vector(data: memoryview, dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    return np.frombuffer(data, dtype) if len(data) else np.zeros(size, dtype)


def _joined(chunks: Iterable[NDArray[Any]], dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    values = _vector(allocate(size * dtype.itemsize), dtype, size)
    filled = 0
    for chunk in chunks:
        values[filled : filled + chunk.size] = chunk.reshape(-1)
        filled += chunk.size
    return values


@dataclass(frozen=True, slots=True, kw_only=True)
class Stream(ABC):
    """Values that follow one another in a file."""

    file: FileVersion
    offset: int
    carrier: np.dtype[Any]  # the dtype on disk, or unsigned integers of its width
    order: Literal["C", "F"] = "C"

    @abstractmethod
    def chunks(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        """Elements `start` to `stop` in stored order. A chunk is valid until the next is taken."""

    @property
    def _chunk_length(self) -> int:
        return max(1, CHUNK_BYTES // max(1, self.carrier.itemsize))

    def read(self, shape: Shape) -> NDArray[Any]:
        return self._flat(math.prod(shape)).reshape(shape, order=self.order)

    def _flat(self, size: int) -> NDArray[Any]:
        with reading(self.file.path):
            data = self.file.read(self.offset, size * self.carrier.itemsize)
        return _vector(data, self.carrier, size)


@dataclass(frozen=True, slots=True, kw_only=True)
class Extent(Stream):
    """A plain run of bytes, any part of which can be read alone."""

    def chunks(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        width = self.carrier.itemsize
        buffer = np.empty(min(self._chunk_length, stop - start) * width, np.uint8)
        with reading(self.file.path), self.file.open() as file:
            file.seek(self.offset + start * width)
            for first in range(start, stop, self._chunk_length):
                part = buffer[: (stop - first) * width]
                if file.readinto(part.data) != part.size:
                    raise FileError(f"{self.file.path} is truncated: it ends inside a tensor")
                self.file.verify(file)  # the caller may stop at this chunk
                yield part.view(self.carrier)


@dataclass(frozen=True, slots=True, kw_only=True)
class ZipMember(Stream):
    """An array in a zip. It is read from its start, and its checksum is tested at its end."""

    info: zipfile.ZipInfo
    header_bytes: int  # between the start of the member and its values

    def chunks(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        width, path = self.carrier.itemsize, self.file.path
        with open_member(self.file, self.info, self.offset - self.header_bytes) as member:
            member.seek(self.header_bytes + start * width)
            for first in range(start, stop, self._chunk_length):
                wanted = min(self._chunk_length, stop - first) * width
                data = member.read(wanted)
                if len(data) != wanted:
                    raise FileError(f"{path} is damaged: {self.info.filename} ends early")
                yield np.frombuffer(data, self.carrier)

    def _flat(self, size: int) -> NDArray[Any]:
        nbytes = size * self.carrier.itemsize
        if self.info.compress_type == zipfile.ZIP_STORED and nbytes >= _UNCHECKED_MEMBER_BYTES:
            return Stream._flat(self, size)
        check_unpacked(nbytes, f"{self.file.path}: {self.info.filename!r}")
        return _joined(self.chunks(0, size), self.carrier, size)


@contextmanager
def open_member(
    version: FileVersion, info: zipfile.ZipInfo, offset: int
) -> Iterator[zipfile.ZipExtFile]:
    """Open the member whose data is at `offset`, without listing the whole zip again."""
    with reading(version.path), version.open() as file:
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Quantised:
    """Blocks of small integers that share a scale, and stand for float32 values in C order."""

    blocks: Extent  # each of its elements is the bytes of one block
    block_length: int  # in values
    dequantise: Callable[[NDArray[np.uint8]], NDArray[np.float32]]  # a row for each block
    # Of some blocks, in ascending order: all that may hold NaN or Inf, and the largest of the rest.
    telling: Callable[[NDArray[np.uint8]], NDArray[np.intp]]

    def rows(self, start: int, stop: int) -> Iterator[NDArray[np.uint8]]:
        """The blocks that hold values `start` to `stop`, as rows of bytes, a chunk at a time."""
        for chunk in self.blocks.chunks(start // self.block_length, stop // self.block_length):
            yield chunk.view(np.uint8).reshape(len(chunk), -1)

    def read(self, shape: Shape) -> NDArray[Any]:
        size = math.prod(shape)
        chunks = map(self.dequantise, self.rows(0, size))
        return _joined(chunks, np.dtype(np.float32), size).reshape(shape)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tiled:
    """Boxes that cover a tensor once: its shards, or groups of its chunks."""

    tiles: Callable[[], Iterable[tuple[Shape, NamedTensor]]]  # each with the place of its corner
    dtype: np.dtype[Any]
    is_compressed: bool = False

    def read(self, shape: Shape) -> NDArray[Any]:
        size = math.prod(shape)
        if self.is_compressed:
            check_unpacked(size * self.dtype.itemsize, f"a tensor of shape {list(shape)}")
        values = _vector(allocate(size * self.dtype.itemsize), self.dtype, size).reshape(shape)
        for corner, tile in self.tiles():
            box = (slice(at, at + length) for at, length in zip(corner, tile.shape, strict=True))
            index: Any = (*box, ...)
            values[index] = tile.read()
        return values


Storage: TypeAlias = Extent | ZipMember | Computed | Sparse | Quantised | Tiled
