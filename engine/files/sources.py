"""From the paths that a user names to the files to read: folders walked, indexes followed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..access import AccessPolicy, PathLike, named_path
from ..errors import FileError
from ..file_versions import FileVersion
from ..wording import counted, some
from .failures import NotTensorsError, reading
from .formats.shard_index import gaps_among, is_numbered, series_of, shards_of
from .formats.table import Format
from .identifying import identify
from .limits import MAX_NESTING
from .options import ReadOptions
from .tensor import Contents, Problem

_VERSION_CONTROL = (".git", ".hg", ".svn")


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """One file that the policy allows. Small, so that it can be sent to another machine."""

    path: Path
    format: Format
    size: int
    named: bool  # asked for, by the user or an index, not merely met in a folder
    promised: tuple[str, ...] = ()  # the tensors that an index places in it
    version: FileVersion | None = None  # a shard's, since all must be of one moment


@dataclass(slots=True)
class Listing:
    sources: list[Source] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)

    def unread(self) -> list[tuple[Path, Contents]]:
        """The files that never became sources, in the form that a reader would give."""
        return [
            *((problem.file, Contents(problems=(problem,))) for problem in self.problems),
            *((file, Contents(passed_over=(file,))) for file in self.passed_over),
        ]


def list_sources(paths: Iterable[PathLike], policy: AccessPolicy, options: ReadOptions) -> Listing:
    """Each file once, however many names, links and indexes lead to it."""
    lister = _Lister(policy, options)
    for path in paths:
        lister.add(path)
    return lister.finish()


def passed_over_note(files: Sequence[Path], limit: int) -> str:
    """A line on the files in folders that were not read as tensors."""
    in_one_folder = len({file.parent for file in files}) == 1
    names = some([file.name if in_one_folder else str(file) for file in files], limit)
    return f"passed over {counted(len(files), 'file')}, not read as tensors: {names}"


def real(path: Path) -> str:
    return os.path.realpath(path)


class _Lister:
    def __init__(self, policy: AccessPolicy, options: ReadOptions) -> None:
        self._policy = policy
        self._options = options
        self._listing = Listing()
        self._sources: dict[str, Source] = {}
        self._seen: set[str] = set()
        self._met: list[Path] = []
        self._splits: list[Path] = []

    def add(self, name: PathLike) -> None:
        path = Path(name)
        with self._noting(path):
            if self._policy.check(named_path(name)).is_dir():
                self._walk(path, depth=0)
            else:
                self._add_file(path, named=True)

    def finish(self) -> Listing:
        # Indexes go first, to claim their shards; the Hugging Face cache's nameless blobs go last.
        for path in sorted(self._met, key=lambda p: (p.suffix != ".json", not p.suffix)):
            with self._noting(path):
                self._add_file(path, named=False)
        reported = [problem.file for problem in self._listing.problems]
        present = [*self._met, *self._splits]
        self._listing.problems += gaps_among([*present, *reported] if present else [])
        self._listing.sources = list(self._sources.values())
        return self._listing

    @contextmanager
    def _noting(self, path: Path) -> Iterator[None]:
        try:
            with reading(path):
                yield
        except NotTensorsError:
            self._listing.passed_over.append(path)
        except FileError as error:
            self._listing.problems.append(Problem(path, str(error)))

    def _is_new(self, path: Path) -> bool:
        key = real(path)
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _walk(self, folder: Path, depth: int) -> None:
        if depth > MAX_NESTING:
            raise FileError(f"{folder} is past the limit of {MAX_NESTING} nested folders")
        if not self._is_new(folder):
            return
        for path in sorted(folder.iterdir()):
            with self._noting(path):
                if not self._policy.check(path).is_dir():
                    self._met.append(path)
                elif path.name not in _VERSION_CONTROL:
                    self._walk(path, depth + 1)

    def _add_file(self, path: Path, *, named: bool) -> None:
        if not self._is_new(path):
            return
        found = identify(path, self._options, named=named)
        if found == Format.GGUF and is_numbered(path):
            self._add_splits(path)
            return
        if found != Format.SHARD_INDEX:
            self._keep(path, found, named=named)
            return
        for location, names in shards_of(path).items():
            try:
                shard = self._policy.follow(path, location)
            except FileError as error:
                self._listing.problems.append(Problem(path, str(error)))
                continue
            with self._noting(shard):
                self._add_shard(path, shard, names)

    def _add_splits(self, one: Path) -> None:
        """A split GGUF model has no index: any of its files stands for all."""
        for path in series_of(one):
            self._splits.append(path)
            self._seen.add(real(path))
            with self._noting(path):
                if path != one:
                    identify(self._policy.follow(one, path.name), self._options)
                self._keep(path, Format.GGUF, named=True)

    def _add_shard(self, index: Path, shard: Path, names: list[str]) -> None:
        earlier = self._sources.get(real(shard))
        self._seen.add(real(shard))
        if not shard.exists():
            raise FileError(f"{shard} is missing: {index.name} lists it as a shard")
        found = identify(shard, self._options)
        if found not in (Format.SAFETENSORS, Format.PYTORCH, Format.NPZ, Format.HDF5):
            raise FileError(f"{shard} is not a checkpoint, though {index.name} lists it as a shard")
        if found == Format.HDF5:
            names = []  # Keras lists groups, not tensors
        promised = (*earlier.promised, *names) if earlier else tuple(names)
        self._keep(shard, found, named=True, promised=promised)

    def _keep(
        self, path: Path, found: Format, *, named: bool, promised: tuple[str, ...] = ()
    ) -> None:
        self._sources[real(path)] = Source(
            path=path,
            format=found,
            size=path.stat().st_size,
            named=named,
            promised=promised,
            version=FileVersion.of(path) if promised or is_numbered(path) else None,
        )
