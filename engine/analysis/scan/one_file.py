"""Scanning one opened file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...files.tensor import Contents
from .report import TensorScan
from .streaming import scan_tensors


@dataclass(frozen=True, slots=True)
class FileScan:
    """The result for one file. It holds no values, so it is cheap to send between machines."""

    file: Path
    tensors: Sequence[TensorScan]
    rest: Contents  # without its tensors

    @property
    def has_issues(self) -> bool:
        return any(tensor.counts.has_issues for tensor in self.tensors)


def scan_opened(
    file: Path, contents: Contents, fail_fast: bool, show: Callable[[float], None]
) -> FileScan:
    """Scan the tensors of one file. `show` is told the share that is done."""
    total = sum(tensor.nbytes for tensor in contents.tensors)
    done = 0
    lock = threading.Lock()

    def advance(nbytes: int) -> None:
        nonlocal done
        with lock:
            done += nbytes
            show(min(1, done / total))

    tensors, problems = scan_tensors(contents.tensors, fail_fast=fail_fast, advance=advance)
    show(1)
    rest = replace(contents, tensors=(), problems=(*contents.problems, *problems))
    return FileScan(file, tensors, rest)
