"""Scanning files, indexes and folders, here or on an executor."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from numpy.typing import DTypeLike

from nanscope.engine.access import ANY_FILE, AccessPolicy, PathLike
from nanscope.engine.analysis.scan.report import ScanReport, TensorScan
from nanscope.engine.analysis.scan.streaming import scan_tensors
from nanscope.engine.errors import UsageError
from nanscope.engine.files.failures import cause
from nanscope.engine.files.options import ReadOptions
from nanscope.engine.files.reading import claimed_by, open_source
from nanscope.engine.files.sources import Source, list_sources
from nanscope.engine.files.tensor import Contents, Problem, holds_numbers
from nanscope.engine.reports import Provenance

Progress: TypeAlias = Callable[[int, int, str], object]


@dataclass(frozen=True, slots=True)
class _Scanned:
    """The result for one file. It holds no values, so it is cheap to send between machines."""

    file: Path
    tensors: Sequence[TensorScan]
    rest: Contents  # without its tensors

    @property
    def has_issues(self) -> bool:
        return any(tensor.counts.has_issues for tensor in self.tensors)


def scan_files(
    paths: PathLike | Iterable[PathLike],
    *,
    fail_fast: bool = False,
    dtype: DTypeLike | None = None,
    shape: Sequence[int] | int | str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    policy: AccessPolicy = ANY_FILE,
) -> ScanReport:
    """Count and locate NaN and Inf in files, shard indexes and folders.

    A file that cannot be read is listed in `errors`, and the others are still scanned.
    `dtype` and `shape` describe raw dumps; `delimiter`, `decimal` and `skip_rows`, text tables.
    An `executor` gets one task for each file. `progress(done_bytes, total_bytes, label)` may be
    called from any thread, one call at a time.
    """
    options = ReadOptions.parse(
        dtype=dtype, shape=shape, delimiter=delimiter, decimal=decimal, skip_rows=skip_rows
    )
    named = _path_list(paths)
    if executor is not None and not hasattr(executor, "submit"):
        raise UsageError(f"executor is {executor!r}: pass a concurrent.futures.Executor")
    listing = list_sources(named, policy, options)
    meter = _Meter(progress, sum(source.size for source in listing.sources))
    if executor is None:
        results = _scan_here(listing.sources, policy, options, fail_fast, meter)
    else:
        results = _scan_on(executor, listing.sources, policy, options, fail_fast, meter)
    scanned = []
    with closing(results):
        for result in results:
            scanned.append(result)
            if fail_fast and result.has_issues:
                break
    scanned += [_Scanned(file, (), rest) for file, rest in listing.unread()]
    is_claimed = claimed_by(result.rest for result in scanned)
    return _report([r for r in scanned if not is_claimed(r.file)], named, fail_fast)


def scan_contents(contents: Contents, *, progress: Progress | None = None) -> ScanReport:
    """Scan tensors that are open already."""
    files = list(dict.fromkeys(tensor.file for tensor in contents.tensors))
    meter = _Meter(progress, sum(tensor.nbytes for tensor in contents.tensors))
    label = files[0].name if len(files) == 1 else f"{len(files):,} files"
    result = _scan(Path(), contents, False, lambda share: meter.show(share * meter.total, label))
    return _report([result], files, fail_fast=False)


class _Meter:
    """Passes progress on, never backwards and at most a thousand times or so."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self.total = total
        self._progress = progress
        self._shown = -1

    def show(self, done: float, label: str) -> None:
        done = round(done)
        is_news = self._shown < 0 or done - self._shown > self.total / 1000 or done == self.total
        if self._progress and is_news and done > self._shown:
            self._shown = done
            self._progress(done, self.total, label)


def _path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    is_many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    listed: list[object] = [*paths] if is_many and isinstance(paths, Iterable) else [paths]
    named = [path for path in listed if isinstance(path, str | os.PathLike)]
    if len(named) < len(listed) or not listed:
        raise UsageError("scan_files takes a path, or a list of one or more; scan takes an array")
    return named


def _scan_here(
    sources: Sequence[Source],
    policy: AccessPolicy,
    options: ReadOptions,
    fail_fast: bool,
    meter: _Meter,
) -> Generator[_Scanned]:
    done = 0
    for source in sources:

        def show(share: float, done: int = done, source: Source = source) -> None:
            meter.show(done + share * source.size, source.path.name)

        show(0)
        yield _scan(source.path, open_source(source, policy, options), fail_fast, show)
        done += source.size


def _scan_on(
    executor: Executor,
    sources: Sequence[Source],
    policy: AccessPolicy,
    options: ReadOptions,
    fail_fast: bool,
    meter: _Meter,
) -> Generator[_Scanned]:
    futures = []
    done = 0
    try:
        for source in sources:
            # A worker has a working folder of its own.
            absolute = replace(source, path=source.path.absolute())
            task = _Task(absolute, policy, options, fail_fast, os.urandom(8))
            futures.append(executor.submit(_run, task))
        for source, future in zip(sources, futures, strict=True):
            try:
                yield _as_named(future.result(), source.path)
            except Exception as error:  # whatever this executor raises for a lost worker
                message = f"{source.path} was not scanned: the executor failed ({cause(error)})"
                yield _Scanned(source.path, (), Contents(problems=(Problem(source.path, message),)))
            done += source.size
            meter.show(done, source.path.name)
    finally:
        for future in futures:
            future.cancel()


@dataclass(frozen=True, slots=True)
class _Task:
    source: Source
    policy: AccessPolicy
    options: ReadOptions
    fail_fast: bool
    nonce: bytes  # Dask would answer an equal task from its cache, though the file has changed


def _run(task: _Task) -> _Scanned:
    contents = open_source(task.source, task.policy, task.options)
    return _scan(task.source.path, contents, task.fail_fast, lambda share: None)


def _as_named(result: _Scanned, path: Path) -> _Scanned:
    """A worker's result, with the path spelled as the caller spelled it."""

    def respelled(text: str) -> str:
        return text.replace(str(result.file), str(path))

    rest = replace(
        result.rest,
        problems=tuple(Problem(path, respelled(p.message)) for p in result.rest.problems),
        notes=tuple(map(respelled, result.rest.notes)),
        passed_over=tuple(path for _ in result.rest.passed_over),
    )
    return _Scanned(path, [replace(tensor, file=path) for tensor in result.tensors], rest)


def _scan(
    file: Path, contents: Contents, fail_fast: bool, show: Callable[[float], None]
) -> _Scanned:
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
    return _Scanned(file, tensors, rest)


def _report(scanned: Sequence[_Scanned], named: Sequence[PathLike], fail_fast: bool) -> ScanReport:
    rest = Contents.joined([result.rest for result in scanned])
    tensors = tuple(tensor for result in scanned for tensor in result.tensors)
    errors = rest.problems
    if not errors and not any(holds_numbers(tensor.dtype) for tensor in tensors):
        errors = tuple(Problem(Path(p), f"{p} holds no tensors of numbers") for p in named)
    return ScanReport(
        tensors=tensors,
        errors=errors,
        passed_over=rest.passed_over,
        early_termination=fail_fast and any(result.has_issues for result in scanned),
        warnings=rest.notes,
        provenance=Provenance(files=tuple(os.fspath(path) for path in named)),
    )
