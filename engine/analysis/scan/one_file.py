"""Scanning one file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ...files.failures import reading
from ...files.options import ReadOptions
from ...files.reading import open_source
from ...files.sources import Source
from ...files.tensor import Contents, Problem
from ...tensors.chunks import MAX_THREADS
from .report import TensorScan
from .streaming import scan_tensors


@dataclass(frozen=True, slots=True)
class FileScan:
    """The result for one file. It holds no values, so it is cheap to send between machines."""

    file: Path
    tensors: Sequence[TensorScan]
    rest: Contents  # without its tensors
    versions: tuple[FileVersion, ...] = ()  # of the file and its companions

    @property
    def has_issues(self) -> bool:
        return any(tensor.counts.has_issues for tensor in self.tensors)


def scan_source(
    source: Source,
    policy: AccessPolicy,
    options: ReadOptions,
    fail_fast: bool,
    show: Callable[[float], None],
) -> FileScan:
    """Scan one version of one file. `show` is told the share that is done."""
    path = source.path
    with ExitStack() as stack:
        try:
            with reading(path):
                version = source.version or FileVersion.of(path)
                stack.enter_context(version.held(MAX_THREADS))
        except FileError as error:
            return FileScan(path, (), Contents(problems=(Problem.of(path, error),)))
        contents = open_source(replace(source, version=version), policy, options)
        tensors, rest = _scan_contents(contents, fail_fast, show)
    if not (rest.problems or version.is_current):
        note = f"{path} was replaced or changed during the scan: this is the version before that"
        rest = replace(rest, notes=(*rest.notes, note))
    return FileScan(path, tensors, rest, (version, *rest.companions))


def _scan_contents(
    contents: Contents, fail_fast: bool, show: Callable[[float], None]
) -> tuple[list[TensorScan], Contents]:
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
    rest = replace(contents, tensors=(), plain_numbers=(), problems=(*contents.problems, *problems))
    return tensors, rest
