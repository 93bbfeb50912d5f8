"""The commands that give a report: calling the function, printing, and writing the page."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nanscope.engine.analysis.scan.report import ScanReport, text_without_errors
from nanscope.engine.errors import UsageError
from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.wording import printable
from nanscope.engine.writing import check_target

from .. import api
from ..streams import complain, say

_REPORTS: dict[str, Callable[..., Report]] = {
    "scan": api.scan_files,
    "run": api.run,
    "trace": api.trace,
    "diff": api.diff,
    "fix": api.fix,
}
_WRITE_FILES = ("run", "fix")
_DOCTYPE = b"<!doctype html"


def report_on(command: str, options: dict[str, Any]) -> Verdict:
    """Run a command, and print its report."""
    as_json, page = options.pop("json", False), options.pop("html", None)
    force = options.get("force", False) if command in _WRITE_FILES else options.pop("force", False)
    if page is not None:
        check_page(page, list(_paths(options)), force=force)
    report = _REPORTS[command](**options)
    if isinstance(report, ScanReport):
        say(report.to_json() if as_json else text_without_errors(report))
        for error in report.errors:
            complain(printable(error.message))
    else:
        say(report.to_json() if as_json else str(report))
    if page is not None:
        from ..present.page import write_page

        write_page(report, page, force=force)
    return report.verdict


def check_page(page: Path, named: list[Path], *, force: bool) -> None:
    """Refuse a target for `--html` that would replace something else."""
    if page.resolve() in (path.resolve() for path in named):
        raise UsageError(f"--html {page} is named for something else too: choose another name")
    check_target(page, force=force, sources=named)
    # A command also reads files that nobody named: a folder's, shards, external data.
    if page.exists() and not _is_page(page):
        raise UsageError(f"--html replaces only a web page, and {page} is something else")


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
