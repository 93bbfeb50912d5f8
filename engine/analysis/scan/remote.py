"""Scanning on an executor, whose workers may be on other machines."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

from ...access import AccessPolicy
from ...files.options import ReadOptions
from ...files.reading import open_source
from ...files.sources import Source
from ...files.tensor import Contents, Problem
from ...wording import first_line
from .one_file import FileScan, scan_opened


def scan_on(
    executor: Executor,
    sources: Sequence[Source],
    policy: AccessPolicy,
    options: ReadOptions,
    fail_fast: bool,
    show: Callable[[int, str], None],
) -> Generator[FileScan]:
    """Submit one task for each file, and yield the results in the files' order."""
    futures = []
    done = 0
    try:
        for source in sources:
            # A worker has a working folder of its own.
            absolute = replace(source, path=source.path.absolute())
            task = _FileTask(absolute, policy, options, fail_fast, os.urandom(8))
            futures.append(executor.submit(_run, task))
        for source, future in zip(sources, futures, strict=True):
            try:
                yield _as_named(future.result(), source.path)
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
    contents = open_source(task.source, task.policy, task.options)
    return scan_opened(task.source.path, contents, task.fail_fast, lambda share: None)


def _as_named(result: FileScan, path: Path) -> FileScan:
    """A worker's result, with the path spelled as the caller spelled it."""

    def respelled(text: str) -> str:
        return text.replace(str(result.file), str(path))

    rest = replace(
        result.rest,
        problems=tuple(Problem(path, respelled(p.message)) for p in result.rest.problems),
        notes=tuple(map(respelled, result.rest.notes)),
        passed_over=tuple(path for _ in result.rest.passed_over),
    )
    return FileScan(path, [replace(tensor, file=path) for tensor in result.tensors], rest)
