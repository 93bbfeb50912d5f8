"""NumPy's .npy: a header, then the values. Several arrays may be saved one after another."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy_format

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ...tensors.chunks import CHUNK_BYTES, blocks
from ..failures import truncated
from ..limits import MAX_NPY_HEADER_BYTES
from ..options import ReadOptions
from ..storage import Computed, Extent, Shape, Storage, Tiled, ZipMember, carrier_of
from ..tensor import Contents, NamedTensor, named_apart

MAGIC = npy_format.MAGIC_PREFIX


@dataclass(frozen=True, slots=True)
class Header:
    shape: Shape
    order: Literal["C", "F"]
    dtype: np.dtype[Any]
    length: int

    @property
    def total_bytes(self) -> int:
        return self.length + math.prod(self.shape) * self.dtype.itemsize

    def carrier(self, options: ReadOptions) -> np.dtype[Any]:
        name = self._stands_for(options)
        if name is None:
            return self.dtype
        is_big = options.big_endian or self.dtype.str.startswith(">")
        return carrier_of(name).newbyteorder(">") if is_big else carrier_of(name)

    def dtype_name(self, options: ReadOptions) -> str:
        return self._stands_for(options) or self.dtype.name

    def _stands_for(self, options: ReadOptions) -> str | None:
        """bfloat16 and float8 are saved as opaque bytes or bits, which only the user can name."""
        opaque = self.dtype.kind in "Vu" and not self.dtype.names
        if opaque and options.dtype and carrier_of(options.dtype).itemsize == self.dtype.itemsize:
            return options.dtype
        return None


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    size = version.size
    tensors: list[NamedTensor] = []
    with version.open() as file:
        while (start := file.tell()) < size:
            if start and file.peek(1)[:1] != MAGIC[:1]:
                raise FileError(
                    f"{path} is damaged: {size - start:,} bytes follow the values "
                    "that its header describes"
                )
            header = read_header(file, str(path))
            end = start + header.total_bytes
            if end > size:
                raise truncated(path, end, size)
            extent = Extent(
                file=version,
                offset=start + header.length,
                carrier=header.carrier(options),
                order=header.order,
            )
            tensors += tensors_of(path.stem, header, extent, options)
            file.seek(end)
    return Contents(named_apart(tensors))


def read_header(file: io.BufferedIOBase, label: str) -> Header:
    """Read up to the first value. `label` names the array in messages."""
    prefix = file.read(len(MAGIC) + 2)
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise FileError(f"{label} is damaged, or is not a .npy file: it does not start like one")
    is_first_version = prefix[-2:] == b"\x01\x00"
    length_field = file.read(2 if is_first_version else 4)
    length = int.from_bytes(length_field, "little")
    if length > MAX_NPY_HEADER_BYTES:
        raise FileError(
            f"{label} claims a header of {length:,} bytes, "
            f"past the limit of {MAX_NPY_HEADER_BYTES:,}"
        )
    text = file.read(length)
    if not text or len(text) < length:
        raise FileError(f"{label} is truncated: it ends inside its header")
    parse = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    # numpy writes this for float8_e5m2, and cannot read it back.
    text = text.replace(b"'descr': '<f1'", b"'descr': '|V1'")
    shape, fortran, dtype = parse(io.BytesIO(length_field + text), max_header_size=length)
    if dtype.hasobject:
        raise FileError(
            f"{label} holds Python objects as a pickle, which is never run: "
            "save plain numeric arrays instead"
        )
    if dtype.subdtype or min(shape, default=0) < 0 or not text.endswith(b"\n"):
        raise FileError(f"{label} is damaged: its header does not describe an array")
    return Header(shape, "F" if fortran else "C", dtype, len(prefix) + len(length_field) + length)


def tensors_of(
    name: str, header: Header, storage: Extent | ZipMember, options: ReadOptions
) -> list[NamedTensor]:
    """The array itself, or each field of a structured one."""
    whole = NamedTensor(storage.file.path, name, header.dtype_name(options), header.shape, storage)
    if header.dtype.names and isinstance(storage, Extent) and storage.order == "C":
        tiled = Tiled(tiles=partial(_tiles, whole, storage), dtype=header.dtype)
        whole = replace(whole, storage=tiled)
    return _fields(whole, header.dtype)


def _tiles(records: NamedTensor, extent: Extent) -> Iterator[tuple[Shape, NamedTensor]]:
    """A few records at a time, so that a field is scanned without holding the whole array."""
    offset, width = extent.offset, extent.carrier.itemsize
    for box in blocks(records.shape, max(1, CHUNK_BYTES // max(1, width))):
        shape = tuple(part.stop - part.start for part in box)
        tile = replace(records, shape=shape, storage=replace(extent, offset=offset))
        yield tuple(part.start for part in box), tile
        offset += tile.nbytes


def _fields(tensor: NamedTensor, dtype: np.dtype[Any]) -> list[NamedTensor]:
    if not dtype.names:
        return [tensor]
    return [
        leaf
        for key in dtype.names
        for leaf in _fields(_field(tensor, key, dtype[key]), dtype[key].base)
    ]


def _field(records: NamedTensor, key: str, dtype: np.dtype[Any]) -> NamedTensor:
    storage: Storage = Computed(lambda: records.read()[key])
    if isinstance(whole := records.storage, Tiled):
        inner = (0,) * dtype.ndim
        storage = Tiled(
            tiles=lambda: ((at + inner, _field(tile, key, dtype)) for at, tile in whole.tiles()),
            dtype=dtype.base,
        )
    name, shape = f"{records.name}.{key}", records.shape + dtype.shape
    return NamedTensor(records.file, name, dtype.base.name, shape, storage)
