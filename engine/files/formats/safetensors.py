"""safetensors: the length of a JSON header, the header, then every tensor's bytes."""

from __future__ import annotations

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ...wording import first_line
from ..failures import truncated
from ..limits import MAX_JSON_BYTES
from ..options import ReadOptions
from ..storage import Computed, Extent, Storage, carrier_of, unpack_bits
from ..tensor import Contents, NamedTensor, Problem

_LENGTH_BYTES = 8

# The format's word for a type: numpy's name for it, and its bits on disk.
_DTYPES = {
    "BOOL": ("bool", 8),
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    "BF16": ("bfloat16", 16),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F6_E2M3": ("float6_e2m3fn", 6),
    "F6_E3M2": ("float6_e3m2fn", 6),
    "F4": ("float4_e2m1fn", 4),
}


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    size = version.size
    entries, start = _read_header(path, size)
    _check_coverage(path, entries, start, size)
    tensors = []
    problems = []
    for name, entry in entries:
        if entry["dtype"] in _DTYPES:
            tensors.append(_tensor(version, name, entry, start))
        else:
            message = f"{path}: {name!r} has the unknown dtype {entry['dtype']!r}"
            problems.append(Problem(path, message))
    return Contents(tuple(tensors), tuple(problems))


def parse_json(path: Path, text: bytes, part: str) -> dict[str, Any]:
    """A JSON object in which no key hides another."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise FileError(f"{path} is damaged: its {part} names {key!r} twice")
        return found

    try:
        document = json.loads(text, object_pairs_hook=unique)
    except RecursionError as error:
        raise FileError(f"{path} is damaged: its {part} is nested too deeply") from error
    except ValueError as error:
        raise FileError(
            f"{path} is damaged: its {part} is not JSON ({first_line(error)})"
        ) from error
    if not isinstance(document, dict):
        raise FileError(f"{path} is damaged: its {part} is not a JSON object")
    return document


def _read_header(path: Path, size: int) -> tuple[list[tuple[str, Any]], int]:
    """The entries in the order of their bytes, and the offset at which those start."""
    if size < _LENGTH_BYTES:
        raise truncated(path, _LENGTH_BYTES, size)
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > MAX_JSON_BYTES:
            raise FileError(
                f"{path} is damaged, or is not safetensors: it claims a header of "
                f"{length:,} bytes, past the limit of {MAX_JSON_BYTES:,}"
            )
        start = _LENGTH_BYTES + length
        if start > size:
            raise truncated(path, start, size)
        header = parse_json(path, file.read(length), "header")
    header.pop("__metadata__", None)
    for name, entry in header.items():
        match entry:
            case {"dtype": str(), "shape": list(), "data_offsets": [int(a), int(b)]} if 0 <= a <= b:
                pass
            case _:
                raise FileError(f"{path} is damaged: its header does not describe {name!r}")
    return sorted(header.items(), key=lambda item: item[1]["data_offsets"]), start


def _check_coverage(path: Path, entries: list[tuple[str, Any]], start: int, size: int) -> None:
    """The tensors must account for every byte, or some values would go unread."""
    needed = start + max((entry["data_offsets"][1] for _, entry in entries), default=0)
    if needed > size:
        raise truncated(path, needed, size)
    end = 0
    for name, entry in entries:
        if entry["data_offsets"][0] != end:
            raise FileError(
                f"{path} is damaged: its header leaves a gap or an overlap before {name!r}"
            )
        end = entry["data_offsets"][1]
    if needed < size:
        raise FileError(f"{path} is damaged: {size - needed:,} bytes belong to no tensor")


def _tensor(version: FileVersion, name: str, entry: dict[str, Any], start: int) -> NamedTensor:
    path = version.path
    dtype, bits = _DTYPES[entry["dtype"]]
    first, last = entry["data_offsets"]
    extent = Extent(file=version, offset=start + first, carrier=carrier_of(dtype))
    storage: Storage = extent
    if bits < 8:
        storage = Computed(lambda: unpack_bits(extent.read((last - first,)), bits, dtype))
    tensor = NamedTensor(path, name, dtype, tuple(entry["shape"]), storage)
    if tensor.size * bits != (last - first) * 8:
        raise FileError(
            f"{path} is damaged: its header gives {name!r} a size of {last - first:,} bytes, but "
            f"{dtype} {entry['shape']} needs {math.ceil(tensor.size * bits / 8):,}"
        )
    return tensor
