"""The one door to the disk: which files may be read."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import FileError

PathLike = str | os.PathLike[str]

# Marks one visitor's folder, which stays shut to the others even if it lies under their root.
PRIVATE_PREFIX = "nanscope-private-"
# How a file starts that git-lfs has not fetched yet.
LFS_POINTER = b"version https://git-lfs"


def named_path(name: PathLike) -> Path:
    """Refuses "", as an unset shell variable gives: `Path` would take it for the current folder."""
    if not os.fspath(name):
        raise FileError("an empty path names no file")
    return Path(name)


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """Allows everything (`allowed` is None), or only the given files and folders."""

    allowed: tuple[Path, ...] | None = None

    def also(self, *paths: PathLike) -> AccessPolicy:
        """This policy, with more files or folders allowed."""
        if self.allowed is None:
            return self
        return replace(self, allowed=(*self.allowed, *(_real(path) for path in paths)))

    def check(self, path: PathLike, *, shown: PathLike | None = None) -> Path:
        """Return `path`, links unresolved, if it may be read; a refusal hides whether it exists."""
        if not self._allows(_real(path)):
            raise FileError(f"{shown or path} is outside the files that this server may open")
        return Path(path)

    def follow(self, source: Path, location: str) -> Path:
        """The file that `source` points to (a shard, external data), which must lie beside it."""
        target = source.parent / location
        real = _real(target)
        folder = _real(source.parent)
        inside = real.is_relative_to(folder) or _is_cache_link(source, target, real)
        if not location or Path(location).is_absolute() or not inside:
            raise FileError(f"{source} points to {location!r}, which is outside its folder")
        # A file that was allowed by name brings along the files that belong to it.
        if not (self.allowed and _real(source) in self.allowed):
            self.check(target)
        return target

    def _allows(self, real: Path) -> bool:
        return self.allowed is None or any(_opens(root, real) for root in self.allowed)


ANY_FILE = AccessPolicy()
NO_FILE = AccessPolicy(allowed=())


def _real(path: PathLike) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError as error:
        raise FileError(f"{os.fspath(path)!r} is not a valid path") from error


def _opens(root: Path, real: Path) -> bool:
    return real.is_relative_to(root) and not any(
        part.startswith(PRIVATE_PREFIX) for part in real.relative_to(root).parts
    )


def _is_cache_link(source: Path, target: Path, real: Path) -> bool:
    """The Hugging Face cache links REPO/snapshots/REVISION/name to REPO/blobs/HASH."""
    repository = real.parent.parent
    folder = _real(source.parent)
    return (
        real.parent.name == "blobs"
        and folder.is_relative_to(repository / "snapshots")
        and _real(target.parent).is_relative_to(folder)
    )
