"""Running a script as `python SCRIPT` would."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType


def run_script(path: Path, words: Sequence[str]) -> None:
    """`words` become `sys.argv`. The script stays `__main__`, for pickle and exit handlers."""
    file = str(path.absolute())
    loader = SourceFileLoader("__main__", file)
    main = ModuleType("__main__")
    vars(main).update(__file__=file, __loader__=loader, __cached__=None)
    sys.modules["__main__"], sys.argv[:] = main, words
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    exec(loader.source_to_code(path.read_bytes(), file), vars(main))


def print_failure(error: BaseException) -> None:
    """What Python would print, without our frames at the top."""
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int | None):
            print(error.code, file=sys.stderr)
        return
    frames = start = error.__traceback__
    while frames is not None:
        if frames.tb_frame.f_code is run_script.__code__:
            start = frames.tb_next
        frames = frames.tb_next
    traceback.print_exception(type(error), error, start)
