"""Writing files so that nothing of the user's is lost."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .access import PathLike
from .errors import FileError, UsageError

FORCE_HINT = ", or pass --force"

_unfinished: set[Path] = set()


def check_target(path: PathLike, *, force: bool = False, sources: Iterable[PathLike] = ()) -> Path:
    """Refuse a target that cannot be written. Call it before slow work, too."""
    try:
        target = Path(path)
    except TypeError:
        raise UsageError(f"a file to write is named by a path, not {type(path).__name__}") from None
    try:
        mode = target.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        mode = stat.S_IFREG
    except OSError as error:
        raise _unwritable(target, error) from error
    except ValueError as error:
        raise FileError(f"{os.fspath(path)!r} is not a valid path") from error
    # Renaming over a pipe or a device would remove it, not write to it.
    if not stat.S_ISREG(mode):
        found = "a folder" if stat.S_ISDIR(mode) else "not an ordinary file"
        raise FileError(f"{target} is {found}: name a file to write")
    if not target.parent.is_dir():
        raise FileError(f"cannot write {target}: there is no folder {target.parent}")
    if target.exists() and any(Path(s).exists() and target.samefile(s) for s in sources):
        raise FileError(f"{target} is one of the files being read: choose another name")
    if os.path.lexists(target) and not force:
        raise FileError(f"{target} already exists: choose another name{FORCE_HINT}")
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
        raise _unwritable(target, error) from error
    finally:
        with suppress(OSError):  # on a read-only disk this fails too, and would hide the cause
            scratch.unlink()
        _unfinished.discard(scratch)


def discard_unfinished() -> None:
    """Remove half-written files, for a process that is about to exit without unwinding."""
    for scratch in list(_unfinished):
        scratch.unlink(missing_ok=True)


def _unwritable(target: Path, error: OSError) -> FileError:
    return FileError(f"cannot write {target}: {error.strerror or error}")
