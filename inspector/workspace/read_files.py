"""The files that a result rests on, as they were when it was made."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from nanscope.engine.errors import FileChangedError
from nanscope.engine.file_versions import FileVersion, recording

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ReadFiles:
    """The versions of some files, and what some folders and patterns held."""

    versions: tuple[FileVersion, ...] = ()
    listings: Mapping[Path, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def at(cls, paths: Iterable[Path]) -> ReadFiles:
        """These files, folders and patterns as they are now. Take it before reading them."""
        named = dict.fromkeys(paths)
        files = [path for path in named if os.path.isfile(path)]  # noqa: PTH113 (never raises)
        listings = {path.absolute(): _listing(path.absolute()) for path in named.keys() - files}
        return cls(tuple(map(FileVersion.of, files)), listings)

    def also(self, versions: Iterable[FileVersion]) -> ReadFiles:
        return replace(self, versions=tuple(dict.fromkeys([*self.versions, *versions])))

    def change(self) -> FileChangedError | None:
        """What is no longer as it was, if anything."""
        for version in self.versions:
            try:
                if not version.is_current:
                    return version.changed()
            except OSError as error:
                return FileChangedError(
                    f"{version.path} can no longer be read ({error.strerror}): open it again"
                )
        for path, held in self.listings.items():
            if (now := _listing(path)) != held:
                how = "gained" if now - held else "lost"
                return FileChangedError(
                    f"{path} changed after it was opened (it {how} a file): open it again"
                )
        return None


def named_by(command: object) -> list[Path]:
    """The files, folders and patterns that a command is given."""
    job: Any = getattr(command, "job", None)
    given = [getattr(command, name, None) for name in ("other", "quantised", "expect")]
    given += [] if job is None else [job.model, *job.inputs, *job.feeds.values()]
    items = (item for one in given for item in (one if isinstance(one, list | tuple) else [one]))
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def read_by(report: Any) -> list[FileVersion]:
    """What a report says that it has read."""
    if isinstance(by_file := getattr(report, "versions", None), Mapping):
        return [version for versions in by_file.values() for version in versions]
    return list(getattr(getattr(report, "source", None), "versions", ()))


def recorded(task: Callable[[], T]) -> tuple[T, list[FileVersion]]:
    """The result of a task, and what it read, less its own temporary files."""
    with recording() as read:
        result = task()
    return result, [version for version in read if version.absolute.exists()]


def _listing(path: Path) -> frozenset[str]:
    is_pattern = not os.path.lexists(path)
    matches = glob.glob(str(path), recursive=True) if is_pattern else [str(path)]  # noqa: PTH207
    return frozenset(matches).union(*map(_files_under, matches))


def _files_under(folder: str) -> Iterator[str]:
    """Hidden ones are left out: editors and file managers leave them everywhere."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (f"{parent}/{name}" for name in (*files, *folders) if not name.startswith("."))
