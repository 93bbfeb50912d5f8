"""torch.distributed.checkpoint: a pickle of metadata, and the files in which ranks put shards."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....access import AccessPolicy
from ....errors import FileChangedError, FileError
from ....file_versions import FileVersion
from ....tensors.dtypes import dtype_named
from ...failures import NotTensorsError, import_extra, reading
from ...options import ReadOptions
from ...storage import Shape, Tiled
from ...tensor import Contents, NamedTensor, Problem, named_apart
from .. import safetensors
from .loading import Checkpoint
from .objects import StandIns
from .reader import contents_of
from .saved import Builders
from .unpickling import InertUnpickler, unpickling

_OF_ONE_RANK = re.compile(r"__\d+\.metadata")  # ranks that do not talk each write their own
_Tile = tuple[Shape, NamedTensor]


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    torch = import_extra("torch", "torch", f"{path} is a torch.distributed checkpoint")
    first, *others = _metadata_files(path, policy)
    if first != path:
        raise NotTensorsError(f"{path} is one rank's metadata: name its folder")
    folder = _Folder(path, policy, options)
    declared: dict[str, Any] = {}
    stored: dict[str, dict[Shape, Any]] = defaultdict(dict)
    for one in (version, *(folder.file(other.name) for other in others)):
        stand_ins = StandIns()
        with one.open() as file, unpickling(one.path):
            metadata = InertUnpickler(file, stand_ins, Builders(torch, stand_ins)).load()
            declared |= metadata.state_dict_metadata
            for index, where in metadata.storage_data.items():
                stored[index.fqn][tuple(getattr(index, "offset", None) or ())] = where
                folder.note(where.relative_path)
    if hidden := stored.keys() - declared.keys():
        raise FileError(f"{path} is damaged: it stores {min(hidden)!r}, and does not describe it")
    parts = []
    for name, entry in declared.items():
        try:
            with reading(path):
                parts.append(folder.item(name, entry, stored[name]))
        except FileChangedError:
            raise
        except FileError as error:
            parts.append(Contents(problems=(Problem(path, str(error)),)))
    whole = Contents.joined(parts)
    problems = tuple(dict.fromkeys(Problem(path, one.message) for one in whole.problems))
    tensors = named_apart(whole.tensors)
    return replace(whole, tensors=tensors, problems=problems, companions=folder.companions)


def _metadata_files(path: Path, policy: AccessPolicy) -> list[Path]:
    if not _OF_ONE_RANK.fullmatch(path.name):
        return [path]
    names = sorted(p.name for p in path.parent.iterdir() if _OF_ONE_RANK.fullmatch(p.name))
    return [policy.follow(path, name) for name in names]


class _Folder:
    """The files that one checkpoint's metadata points to."""

    def __init__(self, path: Path, policy: AccessPolicy, options: ReadOptions) -> None:
        self._path, self._policy, self._options = path, policy, options
        self._files: dict[str, FileVersion] = {}
        self._safetensors: dict[str, dict[str, NamedTensor]] = {}

    @property
    def companions(self) -> tuple[FileVersion, ...]:
        return tuple(self._files.values())

    def note(self, location: str) -> None:
        """Fix the version of a file now, so that all are of one moment."""
        if location not in self._files:
            self._files[location] = FileVersion.of(self._policy.follow(self._path, location))

    def file(self, location: str) -> FileVersion:
        self.note(location)
        version = self._files[location]
        if not version.path.is_file():
            raise FileError(f"{version.path} is missing: {self._path.name} lists it")
        return version

    def item(self, name: str, entry: Any, stored: dict[Shape, Any]) -> Contents:
        """A tensor from its shards, or whatever else was saved under `name`."""
        if not hasattr(entry, "chunks"):
            [where] = stored.values()
            found = self._saved(name, where)
            tensors = tuple(replace(tensor, file=self._path) for tensor in found.tensors)
            return replace(found, tensors=tensors)
        tiles = [(corner, self._shard(name, where)) for corner, where in stored.items()]
        shape = tuple(entry.size)
        if tiles and tiles[0][1].dtype.startswith("float4"):  # torch counts pairs of values
            shape, tiles = _doubled(shape), [(_doubled(corner), tile) for corner, tile in tiles]
        dtypes = {tile.dtype for _, tile in tiles}
        tiles = [(corner, tile) for corner, tile in tiles if tile.size]
        if len(dtypes) != 1 or not _cover(tiles, shape):
            raise FileError(
                f"{self._path} is incomplete or damaged: the shards of {name!r} "
                f"do not make up its shape {list(shape)}"
            )
        [dtype] = dtypes
        storage = Tiled(tiles=partial(iter, tiles), dtype=dtype_named(dtype))
        return Contents((NamedTensor(self._path, name, dtype, shape, storage),))

    def _shard(self, name: str, where: Any) -> NamedTensor:
        location = where.relative_path
        version = self.file(location)
        if location not in self._safetensors and not _starts_as_zip(version, where.offset):
            self._refuse_transforms(where)
            with reading(version.path):
                found = safetensors.read(version, self._policy, self._options)
            self._safetensors[location] = found.by_name()
        if location in self._safetensors:
            return self._safetensors[location][name]
        return self._saved(name, where).by_name()[name]

    def _saved(self, name: str, where: Any) -> Contents:
        self._refuse_transforms(where)
        version = self.file(where.relative_path)
        with reading(version.path):
            return contents_of(version.path, Checkpoint(version, where.offset, where.length), name)

    def _refuse_transforms(self, where: Any) -> None:
        if transforms := getattr(where, "transform_descriptors", None):
            raise FileError(
                f"{self._path} was saved through the extension {transforms[0]!r}, which nanscope "
                "cannot undo: convert it with torch.distributed.checkpoint.format_utils"
            )


def _starts_as_zip(version: FileVersion, offset: int) -> bool:
    """A file that ends before `offset` counts too, so that it is reported as truncated."""
    with version.open() as file:
        file.seek(offset)
        return b"PK\x03\x04".startswith(file.read(4))


def _doubled(shape: Shape) -> Shape:
    return (*shape[:-1], 2 * shape[-1]) if shape else ()


def _cover(tiles: Sequence[_Tile], shape: Shape) -> bool:
    """Whether the tiles lie inside the tensor and apart, and leave none of it out."""
    if sum(tile.size for _, tile in tiles) != math.prod(shape):
        return False
    if any(not len(corner) == len(tile.shape) == len(shape) for corner, tile in tiles):
        return False
    starts = np.array([corner for corner, _ in tiles], np.int64).reshape(len(tiles), len(shape))
    ends = starts + np.array([tile.shape for _, tile in tiles], np.int64).reshape(starts.shape)
    overlaps = (
        ((starts[:n] < ends[n]) & (starts[n] < ends[:n])).all(axis=1).any()
        for n in range(1, len(tiles))
    )
    return bool((starts >= 0).all() and (ends <= shape).all()) and not any(overlaps)
