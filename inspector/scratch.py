"""A private temporary folder that outlives nothing, not even a killed process."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from nanscope import janitor
from nanscope.engine.access import PRIVATE_PREFIX
from nanscope.engine.errors import FileError


class ScratchFolder:
    """`tenant` gives, for the folder's path, a command to run for as long as it lasts."""

    def __init__(self, tenant: Callable[[Path], Sequence[str]] = lambda _: ()) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=PRIVATE_PREFIX)).resolve()
        except OSError as error:
            raise FileError(f"cannot make a temporary folder: {error.strerror}") from error
        self.janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, str(self.path), *tenant(self.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C
        )
        self.close = weakref.finalize(self, self.janitor.communicate)
