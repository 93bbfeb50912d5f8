"""Whatever is handed to `inspect`, as a workspace and the tabs that suit it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from nanscope.engine.access import ANY_FILE, NO_FILE
from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.scan.report import ScanReport
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.errors import UsageError
from nanscope.engine.models.job import Job, ModelSource
from nanscope.engine.reports.base import Report
from nanscope.engine.tensors.containers import named_arrays

from .state import Tab, Workspace

_MODEL_TABS = (Tab.TENSORS, Tab.TRACE, Tab.RUN, Tab.COMPARE)


@dataclass(frozen=True, slots=True)
class Inspected:
    """The tabs and the starting state for one argument of `inspect`."""

    tabs: tuple[Tab, ...]  # none for a report that can only be read, as its saved page is
    paths: tuple[Path, ...] = ()  # the files that it is about
    state: Mapping[str, Any] = field(default_factory=dict)

    def workspace(self, *, trusted: bool) -> Workspace:
        """A new workspace. Unless `trusted`, it can open no file on the server but `paths`."""
        policy = ANY_FILE if trusted else NO_FILE.also(*self.paths)
        workspace = Workspace(policy)
        state = dict(self.state)
        if "files" in state:
            state["compared"] = state["files"]
        if "job" in state:
            state["job"] = replace(state["job"], policy=workspace.policy)
        workspace.param.update(**state)
        return workspace


def inspected(anything: object) -> Inspected:
    if isinstance(anything, Report):
        return _report(anything)
    if isinstance(anything, str | os.PathLike):
        return _files([anything])
    if isinstance(anything, list | tuple) and anything and all(map(_is_path, anything)):
        return _files(anything)
    if isinstance(anything, bytes) or type(anything).__name__ == "ModelProto":
        return _model(Job(cast("ModelSource", anything)))
    if type(anything).__module__.startswith("nanscope.engine.models.") and (job := _job(anything)):
        return _model(job)
    arrays: dict[str, Any] = {}
    for name, array in named_arrays(anything):
        if name in arrays:
            raise UsageError(f"two of these arrays would both be called {name!r}: rename one")
        arrays[name] = array
    if not arrays:
        raise UsageError(
            f"there is nothing to inspect: this {type(anything).__name__} has no numbers"
        )
    return Inspected((Tab.TENSORS,), state={"arrays": arrays, "files": (), "tab": Tab.TENSORS})


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _job(anything: object) -> Job | None:
    # Imported late, so that looking at an array does not load onnx.
    from nanscope.engine.models.session import Session, job_of
    from nanscope.engine.models.typed import TypedSession

    session = anything.inner if isinstance(anything, TypedSession) else anything
    return job_of(session) if isinstance(session, Session) else None


def _model(job: Job, **state: Any) -> Inspected:
    """A model's tabs. Only one on disk has a Tensors tab, for its weights."""
    named = [job.model, state.get("other"), *job.inputs, *job.feeds.values()]
    paths = tuple(Path(item) for item in named if isinstance(item, str | os.PathLike))
    on_disk = _is_path(job.model)
    opened = {"job": job, "files": paths[:1] if on_disk else (), "other": None, "tab": Tab.TRACE}
    return Inspected(_MODEL_TABS if on_disk else _MODEL_TABS[1:], paths, opened | state)


def _files(paths: Any) -> Inspected:
    with Workspace() as opened:
        files = tuple(opened.locate(path).absolute() for path in paths)
        opened.open(files)
        if opened.tab is Tab.TENSORS:
            tabs = (Tab.TENSORS, Tab.COMPARE) if len(files) == 2 else (Tab.TENSORS,)
            return Inspected(tabs, files, {"files": files, "tab": Tab.TENSORS})
        state = {name: getattr(opened, name) for name in ("files", "job", "other", "tab")}
        return Inspected(_MODEL_TABS, files, state)


def _report(report: Report) -> Inspected:
    """A report in its tab, with the very job that made it, so that the tab can go on."""
    files = tuple(Path(name) for name in report.provenance.files)
    opened = {"report": report, "files": files}
    match getattr(report, "source", report):
        case ScanReport():
            return Inspected((Tab.TENSORS,), files, opened | {"tab": Tab.TENSORS})
        case TraceCommand(job=job):
            return _model(job, report=report, tab=Tab.TRACE)
        case RunCommand(job=job):
            return _model(job, report=report, tab=Tab.RUN)
        case DiffCommand(job=job, other=other) if getattr(report, "of_models", False):
            return _model(job, other=other, report=report, tab=Tab.COMPARE)
        case DiffCommand() if len(files) == 2:
            return Inspected((Tab.COMPARE,), files, opened | {"tab": Tab.COMPARE})
    return Inspected((), state={"report": report, "tab": Tab.TRACE})
