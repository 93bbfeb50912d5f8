"""Turning whatever goes wrong while reading into one line that names the file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import FileError, NanscopeError
from ..wording import first_line


class NotTensorsError(FileError):
    """The file is sound but holds something else, so a folder's scan passes over it."""


class NoWeightsError(NotTensorsError):
    """The file is a sound model that stores no tensor."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Parsers raise nearly anything on damaged bytes, so everything becomes a FileError."""
    try:
        yield
    except NanscopeError:
        raise
    except FileNotFoundError as error:
        state = "is a link to a file that is gone" if path.is_symlink() else "does not exist"
        raise FileError(f"{path} {state}") from error
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror or first_line(error)}") from error
    except MemoryError as error:
        raise FileError(f"{path} needs more memory than this machine has") from error
    except Exception as error:
        raise FileError(f"{path} is damaged: {first_line(error)}") from error


def truncated(path: Path, needed: int, size: int) -> FileError:
    return FileError(
        f"{path} is truncated, or its header lies about sizes: "
        f"it needs {needed:,} bytes and has {size:,}"
    )


def missing_extra(module: str, extra: str, subject: str) -> FileError:
    return FileError(f"{subject}, which needs {module}: pip install 'nanscope[{extra}]'")


def import_extra(module: str, extra: str, subject: str) -> Any:
    """The library of an optional format. `subject` says which file needs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra, subject) from error
