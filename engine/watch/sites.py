"""Which line of the user's own code is running."""

from __future__ import annotations

import linecache
import re
import sysconfig
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_PLUMBING, _LIBRARY, _OWN = range(3)
_PACKAGE = Path(__file__).parents[2]
_INSTALLED = re.compile(r"[\\/](?:site|dist)-packages[\\/](\w+)")
_GENERATED = re.compile(r"^<(?:frozen|eval_with_key)|torchinductor_")


class Site(NamedTuple):
    """Where an operator was called."""

    file: str | None = None
    line: int = 0
    via: str | None = None  # FILE:LINE in a library between that line and the operator
    module: str | None = None

    @property
    def source(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file else None

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip() if self.file else ""


def site_of(frame: FrameType | None, module: str | None = None) -> Site:
    """The innermost line of the user's, from `frame` outward; or else a library's."""
    library = None
    while frame is not None:
        role = _role(frame.f_code.co_filename)
        if role == _OWN:
            return _site(frame.f_code.co_filename, frame.f_lineno, library, module)
        if role == _LIBRARY and library is None:
            library = frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return _site(*(library or (None, 0)), None, module)


@lru_cache(maxsize=1 << 14)  # so that every step shares them
def _site(file: str | None, line: int, library: tuple[str, int] | None, module: str | None) -> Site:
    return Site(file, line, f"{library[0]}:{library[1]}" if library else None, module)


@cache
def _role(file: str) -> int:
    path = Path(file)
    if _GENERATED.search(file) or path.is_relative_to(_PACKAGE):
        return _PLUMBING
    if installed := _INSTALLED.search(file):
        return _PLUMBING if installed[1] in ("torch", "onnxruntime") else _LIBRARY
    return _PLUMBING if path.is_relative_to(sysconfig.get_path("stdlib")) else _OWN
