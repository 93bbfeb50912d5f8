"""`nanscope watch`: running a program under the watch, in this process and in those it starts."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from nanscope.engine.errors import FileError, UsageError
from nanscope.engine.reports.base import Verdict
from nanscope.engine.watch.evidence import save_evidence
from nanscope.engine.watch.patches import wrapped
from nanscope.engine.watch.report import WatchReport
from nanscope.engine.watch.script import print_failure, run_script
from nanscope.engine.watch.torch_support import UnsupportedTorchError
from nanscope.engine.watch.watching import Watch
from nanscope.engine.writing import atomic_write, check_empty_folder, check_target

from ..streams import say
from .reporting import check_page


class _Stopped(BaseException):
    """Ends the program, past any `except Exception` of its own."""


@dataclass(frozen=True, slots=True)
class _Outputs:
    """Where a report goes. The paths are absolute, since the program may change its folder."""

    script: Path
    report: Path | None
    html: Path | None
    save: Path | None
    force: bool

    def of_process(self, label: str) -> _Outputs:
        """report.json becomes report.rank1.json."""

        def own(path: Path | None) -> Path | None:
            return path and path.with_name(f"{path.stem}.{label}{path.suffix}")

        return replace(self, report=own(self.report), html=own(self.html), save=own(self.save))

    def check(self) -> None:
        if self.report is not None:
            check_target(self.report, force=self.force, sources=[self.script])
        if self.html is not None:
            others = [path for path in (self.script, self.report, self.save) if path]
            check_page(self.html, others, force=self.force)
        if self.save is not None:
            check_empty_folder(self.save, "the evidence")

    def write(self, report: WatchReport, *, prints: bool = True) -> None:
        """The text comes first, so that a file that cannot be written does not cost the answer."""
        files = (str(self.script), *report.provenance.files)
        report = replace(report, provenance=replace(report.provenance, files=files))
        if prints:
            say(str(report))
        if self.report is not None:
            with atomic_write(self.report, force=self.force, sources=files) as scratch:
                scratch.write_text(report.to_json() + "\n", encoding="utf-8")
        if self.save is not None and report.watched.harm:
            save_evidence(report, self.save)
            say(f"  The evidence is in {self.save}")
        if self.html is not None:
            from ..present.page import write_page

            write_page(report, self.html, force=self.force)


def watch_program(
    program: list[str],
    from_step: int = 0,
    report: Path | None = None,
    html: Path | None = None,
    save: Path | None = None,
    force: bool = False,
) -> Verdict:
    words = program[program[:1] == ["--"] :]
    if not words:
        raise UsageError("name the Python program to watch: nanscope watch train.py [ARG ...]")
    script = Path(words[0]).absolute()
    if not script.is_file():
        raise FileError(f"{words[0]} is not a file: name a Python program, such as train.py")
    report, html, save = (path and path.absolute() for path in (report, html, save))
    outputs = _Outputs(script, report, html, save, force)
    if os.environ.get("WORLD_SIZE", "1") != "1" and "RANK" in os.environ:  # under torchrun
        outputs = outputs.of_process(f"rank{os.environ['RANK']}")
    outputs.check()
    terminal = sys.stdout  # which the program may replace
    with tempfile.TemporaryDirectory(prefix="nanscope-") as folder:
        watching = partial(_watching_start, partial(_run_child, outputs, from_step, Path(folder)))
        with wrapped(BaseProcess, "start", watching):
            own, error = _watched(partial(run_script, script, words), from_step)
        children = [pickle.loads(file.read_bytes()) for file in sorted(Path(folder).glob("*.done"))]
    if isinstance(error, UnsupportedTorchError):
        raise error
    worst = _worst(own, children)
    if error is not None and (worst is own or not worst.watched.harm):
        print_failure(error)
    with redirect_stdout(terminal):
        outputs.write(worst, prints=worst is own)
    return worst.verdict


def _watched(run: Callable[[], object], from_step: int) -> tuple[WatchReport, BaseException | None]:
    """The report, and the exception with which the program itself ended."""
    watch, process = Watch(stop=_stop, from_step=from_step), os.getpid()
    try:
        with watch:
            run()
    except _Stopped as stopped:
        return watch.report, stopped.__context__
    except BaseException as error:
        if os.getpid() != process:  # the program forked by itself
            raise
        return watch.report, error
    return watch.report, None


def _stop(report: WatchReport) -> BaseException:
    if report.rank is not None:  # a launcher ends every rank as soon as one has ended
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return _Stopped()


def _watching_start(run_child: Callable[..., None], start: Callable[[Any], None]) -> Any:
    def watched_start(process: Any) -> None:
        # Daemons are the workers of data loaders and pools.
        if not process.daemon:
            process.run = partial(run_child, process.run)
        start(process)

    return watched_start


def _run_child(outputs: _Outputs, from_step: int, folder: Path, run: Callable[[], None]) -> None:
    """The body of a process that the program started. It reports for itself, and to its parent."""
    report, error = _watched(run, from_step)
    if report.watched.has_values:
        label = f"process{os.getpid()}" if report.rank is None else f"rank{report.rank}"
        if folder.is_dir():
            with atomic_write(folder / f"{label}.done", force=True) as scratch:
                scratch.write_bytes(pickle.dumps(report))
        outputs.of_process(label).write(report)
    if report.watched.harm:
        sys.exit(1)
    if error is not None:
        raise error


def _worst(own: WatchReport, children: list[WatchReport]) -> WatchReport:
    """Of a fault that spread, the report of the process that made it."""

    def severity(report: WatchReport) -> tuple[int, bool]:
        primary = report.primary
        return report.verdict.severity, primary is not None and not primary.is_remote

    is_only_a_launcher = children and not (own.watched.has_values or own.watched.failure)
    return max(children if is_only_a_launcher else [own, *children], key=severity)
