"""A private temporary folder, which is removed even if its owner is killed."""

from __future__ import annotations

import os
import secrets
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

from nanscope.engine.access import PRIVATE_PREFIX
from nanscope.engine.errors import FileError

from . import janitor


def temporary_folder() -> Path:
    return Path(tempfile.gettempdir()).resolve()


def is_temporary(path: Path) -> bool:
    """Whether a path leads into one of these folders, of any browser tab."""
    real = Path(os.path.realpath(path))
    return any(
        one.parent == temporary_folder() and one.name.startswith(PRIVATE_PREFIX)
        for one in real.parents
    )


class ScratchFolder:
    """A temporary folder that has its path from the start, and costs nothing until it is made."""

    def __init__(self) -> None:
        name = PRIVATE_PREFIX + secrets.token_hex(8)
        self.path = temporary_folder() / name
        self._janitor: subprocess.Popen[bytes] | None = None
        self._end: Callable[[], object] = lambda: None

    def make(self, *command: str) -> Path:
        """Make the folder, once. A `command` is run, and it and the folder end together."""
        if self._janitor is None:
            try:
                self.path.mkdir(mode=0o700)
            except OSError as error:
                raise FileError(f"cannot make a temporary folder: {error.strerror}") from error
            self._janitor = subprocess.Popen(
                [sys.executable, "-I", "-S", janitor.__file__, str(self.path), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of Ctrl-C
            )
            self._end = weakref.finalize(self, self._janitor.communicate)
        return self.path

    @property
    def exit_code(self) -> int | None:
        """The command's exit code, once it has ended."""
        return None if self._janitor is None else self._janitor.poll()

    def close(self) -> None:
        self._end()
