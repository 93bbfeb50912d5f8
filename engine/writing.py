"""Writing files so that nothing of the user's is lost."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nanscope.engine.access import PathLike
from nanscope.engine.errors import FileError

_unfinished: set[Path] = set()


def check_target(path: PathLike, *, force: bool = False, sources: Iterable[PathLike] = ()) -> Path:
    """Refuse a target that cannot be written. Call it before slow work, too."""
    target = Path(path)
    if target.is_dir():
        raise FileError(f"{target} is a folder: name a file to write")
    if not target.parent.is_dir():
        raise FileError(f"cannot write {target}: there is no folder {target.parent}")
    if target.exists() and any(Path(s).exists() and target.samefile(s) for s in sources):
        raise FileError(f"{target} is one of the files being read: choose another name")
    if os.path.lexists(target) and not force:
        raise FileError(f"{target} already exists: choose another name, or pass --force")
    return target


@contextmanager
def atomic_write(
    path: PathLike, *, force: bool = False, sources: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its name only if the block succeeds."""
    target = check_target(path, force=force, sources=sources)
    scratch = target.with_name(f".nanscope-{secrets.token_hex(6)}{target.suffix}")
    _unfinished.add(scratch)
    try:
        yield scratch
        check_target(target, force=force)
        scratch.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)
        _unfinished.discard(scratch)


def discard_unfinished() -> None:
    """Remove half-written files, for a process that is about to exit without unwinding."""
    for scratch in list(_unfinished):
        scratch.unlink(missing_ok=True)
