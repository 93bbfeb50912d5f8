"""The `nanscope` command: from arguments to a function, and from its verdict to an exit code."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nanscope.engine.analysis.scan.report import ScanReport, text_without_errors
from nanscope.engine.errors import NanscopeError, UsageError
from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.wording import printable
from nanscope.engine.writing import check_target

from .. import api
from .arguments import parse

GOOD, FOUND, TROUBLE = 0, 1, 2

_REPORTS: dict[str, Callable[..., Report]] = {
    "scan": api.scan_files,
    "run": api.run,
    "trace": api.trace,
    "diff": api.diff,
    "fix": api.fix,
}
_WRITE_FILES = ("run", "fix")
_DOCTYPE = b"<!doctype html"


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # reports use signs such as ²
    options = parse(arguments)
    command = options.pop("command") or "serve"
    if command == "serve" and arguments is None:  # only a process of our own may be restarted
        from ..server.memory import restart_on_malloc

        restart_on_malloc()
    try:
        return _dispatch(command, options)
    except NanscopeError as error:
        message = str(error)
    except MemoryError:
        message = "ran out of memory"
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    _complain(message)
    return TROUBLE


def _dispatch(command: str, options: dict[str, Any]) -> int:
    if command == "serve":
        from ..server.launcher import serve

        serve(options.pop("files", []), **options)
        return GOOD
    if command == "lessons":
        from ..lessons.notebooks import write_notebooks

        _print("\n".join(map(str, write_notebooks(options["folder"]))))
        return GOOD
    return _report(command, options)


def _report(command: str, options: dict[str, Any]) -> int:
    as_json, page = options.pop("json", False), options.pop("html", None)
    force = options.get("force", False) if command in _WRITE_FILES else options.pop("force", False)
    if page is not None:
        named = list(_paths(options))
        if page.resolve() in (path.resolve() for path in named):
            raise UsageError(f"--html {page} is named for something else too: choose another name")
        check_target(page, force=force, sources=named)
        # A command also reads files that nobody named: a folder's, shards, external data.
        if page.exists() and not _is_page(page):
            raise UsageError(f"--html replaces only a web page, and {page} is something else")
    report = _REPORTS[command](**options)
    if isinstance(report, ScanReport):
        _print(report.to_json() if as_json else text_without_errors(report))
        for error in report.errors:
            _complain(error.message)
    else:
        _print(report.to_json() if as_json else str(report))
    if page is not None:
        from ..present.page import write_page

        write_page(report, page, force=force)
    if report.verdict is Verdict.INCOMPLETE:
        return TROUBLE
    return GOOD if report.verdict.is_good else FOUND


def _is_page(path: Path) -> bool:
    if path.suffix.lower() in (".html", ".htm"):
        return True
    with path.open("rb") as file:
        return file.read(len(_DOCTYPE)).lower() in (_DOCTYPE, b"")


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)


def _complain(message: str) -> None:
    print(f"nanscope: {printable(message)}", file=sys.stderr)


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # `| head` has seen enough; the exit code still tells the verdict
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
