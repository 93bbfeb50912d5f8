"""The tensors of a GGUF file. A quantised one has the float32 values that `gguf` gives it."""

from __future__ import annotations

import math
import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....access import AccessPolicy
from ....errors import FileError
from ....file_versions import FileVersion
from ....wording import some
from ...failures import import_extra, truncated
from ...options import ReadOptions
from ...storage import Extent, Quantised, carrier_of
from ...tensor import Contents, NamedTensor, Problem, named_apart
from ..shard_index import is_numbered
from .header import Entry, Header, read_header
from .scales import telling_blocks

_PLAIN = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    "BF16": "bfloat16",
}
_FIRST_USE = threading.Lock()  # gguf builds a type's tables when it first dequantises it


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path, header = version.path, read_header(version)
    gguf = import_extra("gguf", "gguf", f"{path} is a GGUF file")
    tensors, messages = [], []
    end: int | None = 0  # of the last tensor, if its type is known
    for entry in sorted(header.entries, key=lambda entry: (entry.offset, 0 not in entry.shape)):
        if end is not None and entry.offset != end + -end % header.alignment:
            raise FileError(
                f"{path} is damaged: its header leaves a gap or an overlap before {entry.name!r}"
            )
        if entry.type_number not in gguf.GGML_QUANT_SIZES:
            messages.append(
                f"{path}: {entry.name!r} has the unknown type {entry.type_number}: "
                "it is damaged, or needs a newer gguf"
            )
            end = None
            continue
        kind = gguf.GGMLQuantizationType(entry.type_number)
        length, width = gguf.GGML_QUANT_SIZES[kind]
        if (entry.shape or (1,))[-1] % length:
            raise FileError(f"{path} is damaged: the rows of {entry.name!r} are not whole blocks")
        end = entry.offset + math.prod(entry.shape) // length * width
        if header.data_start + end > version.size:
            raise truncated(path, header.data_start + end, version.size)
        try:
            tensors.append(_tensor(gguf, version, header, entry, kind))
        except FileError as error:
            messages.append(str(error))
    if end is not None and (spare := version.size - header.data_start - end) >= header.alignment:
        messages.append(f"{path} is damaged: {spare:,} bytes belong to no tensor")
    if header.split_count > 1 and not (
        is_numbered(path) and f"-of-{header.split_count:05}." in path.name
    ):
        messages.append(
            f"{path} is one of {header.split_count} files of a model, and the others cannot be "
            f"found: its name must end like -00001-of-{header.split_count:05}.gguf"
        )
    bad = some([repr(key) for key, x in header.floats.items() if not np.isfinite(x).all()], 3)
    return Contents(
        named_apart(tensors),
        tuple(Problem(path, message) for message in messages),
        (f"{path}: NaN or Inf in metadata, outside any tensor: {bad}",) * bool(bad),
        plain_numbers=tuple((key, x) for key, x in header.floats.items() if not np.isnan(x).any()),
    )


def _tensor(
    gguf: Any, version: FileVersion, header: Header, entry: Entry, kind: Any
) -> NamedTensor:
    path, offset = version.path, header.data_start + entry.offset
    if dtype := _PLAIN.get(kind.name):
        carrier = carrier_of(dtype).newbyteorder(header.byte_order)
        extent = Extent(file=version, offset=offset, carrier=carrier)
        return NamedTensor(path, entry.name, dtype, entry.shape, extent)
    about = f"{path}: {entry.name!r} is {kind.name}"
    if header.byte_order == ">":
        raise FileError(f"{about} in a big-endian file, which gguf cannot dequantise")
    length, width = gguf.GGML_QUANT_SIZES[kind]
    dequantise = partial(_dequantise, gguf, kind)
    try:
        with _FIRST_USE:
            dequantise(np.zeros((1, width), np.uint8))
    except NotImplementedError:
        raise FileError(f"{about}, which this release of gguf cannot dequantise") from None
    storage = Quantised(
        blocks=Extent(file=version, offset=offset, carrier=np.dtype((np.void, width))),
        block_length=length,
        dequantise=dequantise,
        telling=partial(telling_blocks, kind.name),
    )
    return NamedTensor(path, entry.name, "float32", entry.shape, storage)


def _dequantise(gguf: Any, kind: Any, blocks: NDArray[np.uint8]) -> NDArray[np.float32]:
    # gguf loops over rows, 16 at a time, so it is given one long row.
    with np.errstate(all="ignore"):
        values: NDArray[np.float32] = gguf.dequantize(blocks.reshape(1, -1), kind)
    return values.reshape(len(blocks), -1)
