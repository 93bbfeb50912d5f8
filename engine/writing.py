"""Writing files so that nothing of the user's is lost."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .access import PathLike
from .errors import FileError, UsageError

FORCE_HINT = ", or pass --force"

_JOURNAL_SUFFIX = ".unfinished"

_journal: Path | None = None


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


def check_empty_folder(folder: PathLike, purpose: str) -> Path:
    """Refuse a folder that holds anything. Call it before slow work, too."""
    path = Path(folder)
    if os.path.lexists(path) and (not path.is_dir() or any(path.iterdir())):
        raise FileError(f"{path} already exists: name a new or empty folder for {purpose}")
    return path


@contextmanager
def atomic_write(
    path: PathLike, *, force: bool = False, sources: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its name only if the block succeeds."""
    target = check_target(path, force=force, sources=sources)
    with _scratch(target.parent, target) as scratch:
        yield scratch
        check_target(target, force=force)
        scratch.replace(target)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose entries move to the empty `path` only if the block succeeds."""
    with ExitStack() as undo:
        if not os.path.lexists(path):
            undo.callback(_remove, path, Path.rmdir)
        # It lies inside, since `path` may be a mount, or the one place where we may write.
        with _scratch(path, path) as scratch:
            scratch.mkdir(parents=True)
            yield scratch
            for entry in list(scratch.iterdir()):
                undo.callback(_remove, entry.rename(path / entry.name))
        undo.pop_all()


def keep_journal(folder: Path) -> None:
    """List this process's half-written files in `folder`, in case it is killed."""
    global _journal
    _journal = folder


def discard_unfinished(folder: Path) -> None:
    """Remove the half-written files of the process that kept its journal in `folder`."""
    for entry in folder.glob(f"*{_JOURNAL_SUFFIX}"):
        with suppress(OSError):
            scratch = Path(os.fsdecode(entry.read_bytes()))
            if scratch.name.startswith(entry.stem):  # or else the entry itself is half-written
                _remove(scratch)


@contextmanager
def _scratch(folder: Path, target: Path) -> Iterator[Path]:
    name = f".nanscope-{secrets.token_hex(6)}"
    scratch = folder / f"{name}{target.suffix}"
    entry = _journal and _journal / f"{name}{_JOURNAL_SUFFIX}"
    if entry:
        with suppress(OSError):  # a full temporary folder must not stop a write elsewhere
            entry.write_bytes(os.fsencode(scratch.absolute()))
    try:
        yield scratch
    except OSError as error:
        raise _unwritable(target, error) from error
    finally:
        _remove(scratch)
        if entry:
            _remove(entry)


def _remove(path: Path, remove_folder: Callable[[Path], None] = shutil.rmtree) -> None:
    with suppress(OSError):  # on a read-only disk this fails too, and would hide the cause
        (remove_folder if path.is_dir() else Path.unlink)(path)


def _unwritable(target: Path, error: OSError) -> FileError:
    return FileError(f"cannot write {target}: {error.strerror or error}")
