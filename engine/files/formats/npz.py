"""NumPy's .npz: a zip of .npy files, compressed or not."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ..identifying import is_harmless
from ..options import ReadOptions
from ..storage import ZipMember, open_member
from ..tensor import Contents, NamedTensor, Problem, named_apart
from ..window import Window
from . import npy

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LOCAL_MAGIC = b"PK\x03\x04"
_LONGEST_DESCRIPTOR = 24  # the sizes that a streaming writer puts after a member
_ENCRYPTED = 0x1


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    tensors: list[NamedTensor] = []
    problems = []
    for info, offset in members(version):
        try:
            tensors += _read_member(version, info, offset, options)
        except FileError as error:
            problems.append(Problem(path, str(error)))
    return Contents(named_apart(tensors), tuple(problems))


def members(
    version: FileVersion, start: int = 0, length: int | None = None
) -> list[tuple[zipfile.ZipInfo, int]]:
    """Each member and the offset of its data, in a zip that is the file or a part of it."""
    with version.open() as file:
        window = Window(file, start, version.size if length is None else length)
        return [(info, start + at) for info, at in _members(version.path, window)]


def _members(path: Path, file: Window) -> Iterator[tuple[zipfile.ZipInfo, int]]:
    """Makes sure that the directory hides no member."""
    try:
        with zipfile.ZipFile(file) as archive:
            listed = sorted(archive.infolist(), key=lambda info: info.header_offset)
            directory = archive.start_dir
    except zipfile.BadZipFile as error:
        raise FileError(
            f"{path} is truncated or damaged: the zip directory at its end cannot be read"
        ) from error
    mismatch = FileError(f"{path} is damaged: its zip directory does not match its members")
    end = 0
    for info in listed:
        if not 0 <= info.header_offset - end <= _LONGEST_DESCRIPTOR:
            raise mismatch
        file.seek(info.header_offset)
        magic, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        name = file.read(name_bytes)
        spellings = (name.decode(errors="replace"), name.decode("cp437"))
        if magic != _LOCAL_MAGIC or info.orig_filename not in spellings:
            raise mismatch
        offset = file.tell() + extra_bytes
        end = offset + info.compress_size
        yield info, offset
    if not 0 <= directory - end <= _LONGEST_DESCRIPTOR:
        raise mismatch


def _read_member(
    version: FileVersion, info: zipfile.ZipInfo, offset: int, options: ReadOptions
) -> list[NamedTensor]:
    label = f"{version.path}: {info.filename!r}"
    if info.is_dir():
        return []
    if info.flag_bits & _ENCRYPTED:
        raise FileError(f"{label} is encrypted: unpack the zip first")
    # zipfile unpacks the other methods without a bound on memory.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FileError(f"{label} is compressed in a way that numpy never is: unpack the zip first")
    with open_member(version, info, offset) as member:
        head = member.peek(len(npy.MAGIC))
        if not head.startswith(npy.MAGIC):
            if is_harmless(PurePosixPath(info.filename), head):
                return []
            if not info.filename.endswith(".npy"):
                raise FileError(f"{label} is not a .npy array: unpack the zip to scan it")
        header = npy.read_header(member, label)
    if header.total_bytes != info.file_size or (
        info.compress_type == zipfile.ZIP_STORED and info.compress_size != info.file_size
    ):
        raise FileError(
            f"{label} is truncated, or its header lies about sizes: "
            f"it needs {header.total_bytes:,} bytes and has {info.file_size:,}"
        )
    storage = ZipMember(
        file=version,
        offset=offset + header.length,
        carrier=header.carrier(options),
        order=header.order,
        info=info,
        header_bytes=header.length,
    )
    return npy.tensors_of(info.filename.removesuffix(".npy"), header, storage, options)
