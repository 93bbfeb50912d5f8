"""A .keras model: a zip of its settings, and of its weights as HDF5."""

from __future__ import annotations

import zipfile
from dataclasses import replace

from ....access import AccessPolicy
from ....errors import FileError
from ....file_versions import FileVersion
from ....tensors.chunks import CHUNK_BYTES
from ...options import ReadOptions
from ...storage import open_member
from ...tensor import Contents, Problem, named_apart
from ..npz import members
from .datasets import Container
from .reader import contents_of

_HDF5_SUFFIX = ".h5"
_SETTINGS = ("metadata.json", "config.json")
_ASSETS = "assets/"  # vocabularies and the like


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path, parts = version.path, []
    for info, offset in members(version):
        name = info.filename
        if name in _SETTINGS or name.startswith(_ASSETS) or info.is_dir():
            continue
        if not name.endswith(_HDF5_SUFFIX) or info.compress_type != zipfile.ZIP_STORED:
            message = f"{path}: {name!r} is not uncompressed HDF5: unpack the zip to scan it"
            parts.append(Contents(problems=(Problem(path, message),)))
            continue
        if info.compress_size != info.file_size:
            raise FileError(f"{path} is damaged: it gives {name!r} two sizes")
        with open_member(version, info, offset) as member:  # HDF5 has no checksum, but a zip has
            while member.read(CHUNK_BYTES):
                pass
        parts.append(contents_of(Container(version, offset, info.file_size), policy, options))
    whole = Contents.joined(parts)
    return replace(whole, tensors=named_apart(whole.tensors))
