"""Writing a copy of a file, in the same format, with its NaN and Inf replaced."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..access import ANY_FILE, AccessPolicy, PathLike
from ..errors import FileError
from ..file_versions import FileVersion
from ..tensors.detection import has_nan_inf
from ..writing import atomic_write, check_target
from .failures import reading
from .formats.npz import members
from .formats.table import Format
from .reading import format_of, open_tensors
from .replacer import Replacer
from .storage import Extent, ZipMember
from .tensor import NamedTensor

_REPAIRABLE = (Format.NPY, Format.NPZ, Format.SAFETENSORS, Format.ONNX)


@dataclass(frozen=True, slots=True)
class Repair:
    path: Path
    replaced: int  # values
    tensors: int  # that had any
    companions: tuple[Path, ...] = ()  # the external data of an ONNX model that had some


def can_repair(path: PathLike, *, policy: AccessPolicy = ANY_FILE) -> bool:
    return format_of(path, policy=policy) in _REPAIRABLE


def repair_file(
    source: PathLike,
    target: PathLike,
    *,
    nan: float = 0.0,
    pos_inf: float | None = None,
    neg_inf: float | None = None,
    force: bool = False,
    policy: AccessPolicy = ANY_FILE,
) -> Repair:
    """Replace as `replace_nan_inf` does. `policy` guards the source; the caller guards `target`."""
    source = policy.check(source)
    target = check_target(target, force=force, sources=[source])
    with reading(source):
        version = FileVersion.of(source)
    contents = open_tensors(source, policy=policy)
    tensors = list(contents.by_name().values())
    found = format_of(source, policy=policy)
    if found not in _REPAIRABLE:
        raise FileError(f"cannot repair {source}: only .npy, .npz, .safetensors and .onnx can be")
    sources = [source, *(file.path for file in contents.companions)]
    replacer = Replacer(nan=nan, pos_inf=pos_inf, neg_inf=neg_inf)
    companions: tuple[Path, ...] = ()
    if found == Format.ONNX:
        from .repair_onnx import repair_onnx

        companions = repair_onnx(source, target, replacer, policy, force=force, sources=sources)
    else:
        _refuse_unrepairable(tensors)
        write = _write_zip if found == Format.NPZ else _write_patched
        with atomic_write(target, force=force, sources=sources) as scratch:
            write(version, scratch, tensors, replacer)
            version.check()
    return Repair(target, replacer.replaced, replacer.tensors, companions)


def _refuse_unrepairable(tensors: list[NamedTensor]) -> None:
    for tensor in tensors:
        is_field = not isinstance(tensor.storage, Extent | ZipMember) and tensor.is_numeric
        if (is_field and has_nan_inf(tensor.read())) or tensor.dtype.startswith("void"):
            raise FileError(
                f"cannot repair {tensor.file}: {tensor.name!r} is structured or opaque data; "
                "save it as a plain array"
            )


def _write_patched(
    source: FileVersion, scratch: Path, tensors: list[NamedTensor], replacer: Replacer
) -> None:
    """Every byte but the bad values stays as it was, metadata and padding too."""
    shutil.copyfile(source.path, scratch)
    with scratch.open("r+b") as file:
        for tensor in tensors:
            if isinstance(tensor.storage, Extent) and tensor.is_numeric:
                file.seek(tensor.storage.offset)
                file.writelines(replacer.chunks(tensor, tensor.storage))


def _write_zip(
    source: FileVersion, scratch: Path, tensors: list[NamedTensor], replacer: Replacer
) -> None:
    arrays = {
        tensor.storage.info.header_offset: (tensor, tensor.storage)
        for tensor in tensors
        if isinstance(tensor.storage, ZipMember) and tensor.is_numeric
    }
    with zipfile.ZipFile(scratch, "w") as archive:
        for info, offset in members(source):
            entry = zipfile.ZipInfo(info.filename, info.date_time)
            entry.compress_type, entry.external_attr = info.compress_type, info.external_attr
            with archive.open(entry, "w", force_zip64=True) as written:
                if info.header_offset not in arrays:
                    written.writelines(_member_bytes(source, info, offset, info.file_size))
                    continue
                tensor, storage = arrays[info.header_offset]
                written.writelines(_member_bytes(source, info, offset, storage.header_bytes))
                written.writelines(replacer.chunks(tensor, storage))


def _member_bytes(
    file: FileVersion, info: zipfile.ZipInfo, offset: int, count: int
) -> Iterator[bytes]:
    whole = ZipMember(file=file, offset=offset, carrier=np.dtype("u1"), info=info, header_bytes=0)
    return (chunk.tobytes() for chunk in whole.chunks(0, count))
