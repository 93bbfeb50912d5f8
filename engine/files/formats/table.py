"""The file formats that are read: one row each.

A reader is also given files that match only by their suffix. So it must check the signature and the
length itself, and raise `FileError`. `raw.py` is the shortest example.
"""

from __future__ import annotations

import re
from enum import Enum
from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class _Row(NamedTuple):
    reader: str  # a module in this folder, with `read(version, policy, options) -> Contents`
    suffixes: tuple[str, ...] = ()
    signature: bytes = b""  # a pattern of first bytes that proves the format
    likely: bytes = b""  # protobuf has no signature, only a likely first few fields


class Format(Enum):
    """Where the first bytes fit two rows, the earlier one wins."""

    NPY = _Row("npy", (".npy",), rb"\x93NUMPY")
    PYTORCH = _Row(
        "pytorch.reader",
        (".pt", ".pth", ".ckpt"),
        rb"PK\x03\x04.{26}(?![^\0]*\.npy)[^/\0]*/(data\.pkl|data/|code/|\.format_)"
        rb"|\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19",
    )
    # Keras writes these two members first.
    KERAS = _Row(
        "hdf5.keras", (".keras",), rb"PK\x03\x04.{26}metadata\.json(?!.*\.npy).*config\.json"
    )
    NPZ = _Row("npz", (".npz",), rb"PK(\x03\x04|\x05\x06)")
    SAFETENSORS = _Row("safetensors", (".safetensors",), rb".{4}\0{4}\{\s*[\"}]")
    GGUF = _Row("gguf.reader", (".gguf",), rb"GGUF(.\0\0\0|\0\0\0.)")
    # A block of the writer's own may come first, as in MATLAB's files. A tar's header is not one.
    HDF5 = _Row(
        "hdf5.reader",
        (".h5", ".hdf5"),
        rb"(?!.{257}ustar)(|.{512}|.{1024}|.{2048}|.{4096}|.{8192})\x89HDF\r\n\x1a\n",
    )
    DISTRIBUTED = _Row(
        "pytorch.distributed",
        signature=rb"\x80[\x02-\x05].{1,16}torch\.distributed\.(_shard\.)?checkpoint\.metadata",
    )
    ONNX_TENSOR = _Row(
        "onnx_tensor",
        (".pb",),
        likely=rb"(\x08[\x80-\xff]*[\0-\x7f])*\x10[\x01-\x1f]"
        rb"([\x22\x2a\x3a\x42\x4a\x52\x5a\x62\x6a]|\Z)",
    )
    ONNX = _Row(
        "onnx_weights", (".onnx",), likely=rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"
    )
    TABLE = _Row("text.reader", (".csv", ".tsv"))
    RAW = _Row("raw")
    SHARD_INDEX = _Row("shard_index")  # only followed, to the files that it lists

    def reader(self) -> ModuleType:
        """Imported on use, since several readers load large libraries."""
        return import_module(f".{self.value.reader}", __package__)


BY_SUFFIX = {suffix: one for one in Format for suffix in one.value.suffixes}


def format_by_content(head: bytes, *, certain: bool = True) -> Format | None:
    """The format that a file's first bytes prove or, unless `certain`, suggest."""
    patterns = ((one, one.value.signature if certain else one.value.likely) for one in Format)
    return next((one for one, p in patterns if p and re.match(p, head, re.DOTALL)), None)
