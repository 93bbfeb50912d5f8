"""Scanning files, indexes and folders, here or on an executor."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from numpy.typing import DTypeLike

from ...access import ANY_FILE, AccessPolicy, PathLike
from ...errors import UsageError
from ...files.formats.table import Format
from ...files.options import ReadOptions
from ...files.reading import claimed_by
from ...files.sources import Source, list_sources
from ...files.tensor import Contents, Problem, holds_numbers
from ...reports.base import Provenance
from ...wording import counted, some
from .one_file import FileScan, scan_source
from .remote import scan_on
from .report import ScanReport, TensorScan, without_weights_note

Progress: TypeAlias = Callable[[int, int, str], object]


def scan_files(
    paths: PathLike | Iterable[PathLike],
    *,
    fail_fast: bool = False,
    dtype: DTypeLike | None = None,
    shape: Sequence[int] | int | str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
    empty_rows: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    policy: AccessPolicy = ANY_FILE,
) -> ScanReport:
    """Count and locate NaN and Inf in files, shard indexes and folders.

    A file that cannot be read is listed in `errors`, and the others are still scanned.
    `dtype` and `shape` describe raw dumps; `delimiter`, `decimal`, `skip_rows`, `encoding` and
    `empty_rows`, text tables. `dtype` also names the bits in a numpy array of unsigned integers
    or opaque bytes.
    An `executor` gets one task for each file. `progress(done_bytes, total_bytes, label)` may be
    called from any thread, one call at a time.
    """
    options = ReadOptions.parse(
        dtype=dtype,
        shape=shape,
        delimiter=delimiter,
        decimal=decimal,
        skip_rows=skip_rows,
        encoding=encoding,
        empty_rows=empty_rows,
    )
    named = _path_list(paths)
    if executor is not None and not hasattr(executor, "submit"):
        raise UsageError(f"executor is {executor!r}: pass a concurrent.futures.Executor")
    listing = list_sources(named, policy, options)
    meter = _Meter(progress, sum(source.size for source in listing.sources))
    if executor is None:
        results = _scan_here(listing.sources, policy, options, fail_fast, meter)
    else:
        results = scan_on(executor, listing.sources, policy, options, fail_fast, meter.show)
    scanned = []
    with closing(results):
        for result in results:
            scanned.append(result)
            # Under --dtype a model's external data is misread as a dump, which must stop nothing.
            if fail_fast and result.has_issues and any(r.has_issues for r in _unclaimed(scanned)):
                break
    scanned += [FileScan(file, (), rest) for file, rest in listing.unread()]
    report = _report(_unclaimed(scanned), named, options, fail_fast)
    return replace(report, has_tables=any(one.format is Format.TABLE for one in listing.sources))


def _unclaimed(scanned: Sequence[FileScan]) -> list[FileScan]:
    is_claimed = claimed_by(result.rest for result in scanned)
    return [result for result in scanned if not is_claimed(result.file)]


class _Meter:
    """Passes progress on, never backwards and at most a thousand times or so."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._total = total
        self._progress = progress
        self._shown = -1

    def show(self, done: float, label: str) -> None:
        done = round(done)
        is_news = self._shown < 0 or done - self._shown > self._total / 1000 or done == self._total
        if self._progress and is_news and done > self._shown:
            self._shown = done
            self._progress(done, self._total, label)


def _path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    listed: list[object] = [paths]
    if isinstance(paths, Iterable) and not isinstance(paths, str):
        listed = [*paths]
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
) -> Generator[FileScan]:
    done = 0
    for source in sources:

        def show(share: float, done: int = done, source: Source = source) -> None:
            meter.show(done + share * source.size, source.path.name)

        show(0)
        yield scan_source(source, policy, options, fail_fast, show)
        done += source.size


def _report(
    scanned: Sequence[FileScan], named: Sequence[PathLike], options: ReadOptions, fail_fast: bool
) -> ScanReport:
    rest = Contents.joined([result.rest for result in scanned])
    tensors = tuple(tensor for result in scanned for tensor in result.tensors)
    errors = tuple(problem for problem in rest.problems if not problem.has_no_weights)
    without_weights = tuple(problem.file for problem in rest.problems if problem.has_no_weights)
    notes = list(rest.notes)
    if without_weights and (tensors or errors):  # or else the headline says so
        notes.append(without_weights_note(without_weights))
    if not rest.problems and not any(holds_numbers(tensor.dtype) for tensor in tensors):
        errors = tuple(Problem(Path(p), f"{p} holds no tensors of numbers") for p in named)
    return ScanReport(
        tensors=tensors,
        errors=errors,
        passed_over=rest.passed_over,
        without_weights=without_weights,
        early_termination=fail_fast and any(result.has_issues for result in scanned),
        read_options=options,
        versions={result.file: result.versions for result in scanned},
        warnings=(*notes, *_caveats(tensors, options)),
        provenance=Provenance(files=tuple(os.fspath(path) for path in named)),
    )


def _caveats(tensors: Sequence[TensorScan], options: ReadOptions) -> Iterator[str]:
    """One line for each way in which the scan did less than it may seem to have done."""

    def listed(named: Sequence[TensorScan]) -> str:
        return some([f"{t.name!r} ({t.dtype} {list(t.shape)}) in {t.file.name}" for t in named], 3)

    if texts := [t for t in tensors if not holds_numbers(t.dtype)]:
        yield f"{counted(len(texts), 'array')} not checked, holding no numbers: {listed(texts)}"
    if options.dtype and (others := [t for t in tensors if t.dtype != options.dtype]):
        yield (
            f"--dtype {options.dtype} applies only to raw dumps, and to unsigned or opaque numpy "
            f"arrays of the same width; it was ignored for {listed(others)}"
        )
    if options.shape is not None and (others := [t for t in tensors if not options.fits(t.shape)]):
        yield f"--shape applies only to raw dumps; it was ignored for {listed(others)}"
