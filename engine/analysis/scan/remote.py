"""Scanning on an executor, whose workers may be on other machines."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from ...access import AccessPolicy
from ...file_versions import FileVersion
from ...files.options import ReadOptions
from ...files.sources import Source
from ...files.tensor import Contents, Problem
from ...wording import first_line
from .one_file import FileScan, scan_source


def scan_on(
    executor: Executor,
    sources: Sequence[Source],
    policy: AccessPolicy,
    options: ReadOptions,
    fail_fast: bool,
    show: Callable[[int, str], None],
) -> Generator[FileScan]:
    """Submit one task for each file, and yield the results in the files' order."""
    futures, versions = [], []
    done = 0
    try:
        for source in sources:
            # A worker has a working folder of its own, and may have its own copy of the file.
            absolute = replace(source, path=source.path.absolute(), version=None)
            versions.append(source.version or FileVersion.of(source.path))
            task = _FileTask(absolute, policy, options, fail_fast, os.urandom(8))
            futures.append(executor.submit(_run, task))
        for source, version, future in zip(sources, versions, futures, strict=True):
            try:
                yield _as_named(future.result(), version)
            except Exception as error:  # whatever this executor raises for a lost worker
                message = (
                    f"{source.path} was not scanned: the executor failed ({first_line(error)})"
                )
                yield FileScan(source.path, (), Contents(problems=(Problem(source.path, message),)))
            done += source.size
            show(done, source.path.name)
    finally:
        for future in futures:
            future.cancel()


@dataclass(frozen=True, slots=True)
class _FileTask:
    source: Source
    policy: AccessPolicy
    options: ReadOptions
    fail_fast: bool
    nonce: bytes  # Dask would answer an equal task from its cache, though the file has changed


def _run(task: _FileTask) -> FileScan:
    return scan_source(task.source, task.policy, task.options, task.fail_fast, lambda share: None)


def _as_named(result: FileScan, version: FileVersion) -> FileScan:
    """A worker's result, about the file that the caller saw and as the caller spelled it."""
    path = version.path
    if not version.is_current:
        return FileScan(path, (), Contents(problems=(Problem.of(path, version.changed()),)))

    def respelled(text: str) -> str:
        return text.replace(str(result.file), str(path))

    rest = replace(
        result.rest,
        problems=tuple(
            Problem(path, respelled(p.message), p.changed) for p in result.rest.problems
        ),
        notes=tuple(map(respelled, result.rest.notes)),
        passed_over=tuple(path for _ in result.rest.passed_over),
    )
    return FileScan(
        path,
        [replace(tensor, file=path) for tensor in result.tensors],
        rest,
        (version, *(FileVersion.of(file.path) for file in rest.companions)),
    )
