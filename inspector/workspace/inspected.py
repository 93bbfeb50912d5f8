"""Whatever is handed to `inspect`, as a workspace and the tabs that suit it."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import date
from pathlib import Path
from types import NoneType, SimpleNamespace
from typing import Any, cast

import numpy as np

from nanscope.engine.access import ANY_FILE, NO_FILE
from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.scan.report import ScanReport
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.errors import UsageError
from nanscope.engine.models.job import Job, ModelSource
from nanscope.engine.reports.base import Report
from nanscope.engine.tensors.arrays import as_array

from .state import Tab, Workspace

_MODEL_TABS = (Tab.TENSORS, Tab.TRACE, Tab.RUN, Tab.COMPARE)
_MAX_NESTING = 32
_NO_NUMBERS = (str, NoneType, os.PathLike, date, type, np.dtype)
_TORCH_SETTINGS = ("torch.device", "torch.dtype")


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
    for name, array in _named_arrays(anything):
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


def _named_arrays(value: object, *keys: str) -> Iterator[tuple[str, object]]:
    """Each array by name. One that cannot be read, yet may hold numbers, is left to the scan."""
    if len(keys) > _MAX_NESTING:
        raise UsageError(f"{keys[0]!r} is nested more than {_MAX_NESTING} deep")
    if keys and _holds_no_numbers(value):
        return
    name = ".".join(keys) or "array"
    if (entries := _named_entries(value)) is None:
        try:
            yield name, as_array(value)
            return
        except UsageError as error:
            entries = _numbered_entries(value)
            if entries is None and not keys:
                kinds = "an array, a dict or list of arrays, a path, a model or a report"
                raise UsageError(f"inspect takes {kinds}; {error}") from error
    if entries is None:
        yield name, value
    for key, item in entries or ():
        yield from _named_arrays(item, *keys, str(key))


def _holds_no_numbers(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "UT"
    kind = type(value)
    return isinstance(value, _NO_NUMBERS) or f"{kind.__module__}.{kind.__name__}" in _TORCH_SETTINGS


def _named_entries(value: object) -> Iterable[tuple[object, object]] | None:
    """The parts of what is never to be read as one array."""
    if isinstance(value, type):
        return None
    if callable(state_dict := getattr(value, "state_dict", None)):
        value = state_dict()
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Namespace | SimpleNamespace):
        return vars(value).items()
    if is_dataclass(value) and not hasattr(value, "__array__"):
        return [(part.name, getattr(value, part.name, None)) for part in fields(value)]
    # numpy would take a mapping that is not a dict for the list of its keys.
    if isinstance(value, list | tuple) and any(issubclass(k, Mapping) for k in {*map(type, value)}):
        return enumerate(value)
    return None


def _numbered_entries(value: object) -> Iterable[tuple[object, object]] | None:
    """The parts of a collection that did not make one array."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return enumerate(value.flat)
    return enumerate(value) if isinstance(value, list | tuple | deque | Set | ValuesView) else None
