"""What one browser tab has open. No widgets: the views watch it, and tests drive it."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import param

from nanscope.assets.examples import FOLDER, TRANSFORMER_FP16, TRANSFORMER_FP32, Example, is_example
from nanscope.engine.access import ANY_FILE, AccessPolicy, PathLike
from nanscope.engine.errors import FileError
from nanscope.engine.files.reading import is_onnx_model
from nanscope.engine.models.job import Job, ModelSource
from nanscope.engine.reports.base import Report

from . import limits
from .commands import Pair, pair_of
from .listing import files_under
from .scratch import ScratchFolder
from .work import Runner

R = TypeVar("R", bound=Report)
Dispatch = Callable[[Callable[[], None]], None]

_OF_ONE_MODEL = ("as_dtype", "every_node", "expect", "swapped", "mistyped")  # forgotten with it
_TWINS = {TRANSFORMER_FP16: TRANSFORMER_FP32, TRANSFORMER_FP32: TRANSFORMER_FP16}


class Tab(StrEnum):
    TENSORS = "tensors"
    TRACE = "trace"
    RUN = "run"
    COMPARE = "compare"
    INIT = "init"
    LESSONS = "lessons"


class Mistake(NamedTuple):
    """What stands in a field, if it made no sense."""

    setting: str  # the one that the field edits
    text: str
    reason: str


def _watchable(default: object = None) -> Any:
    return param.Parameter(default=default)


class Workspace(param.Parameterized):
    """One browser tab's state, at first the example. Closing it ends its worker and its files."""

    files: tuple[Path, ...] = _watchable(())
    compared: tuple[Path, ...] = _watchable(())  # the files that were last opened for Compare
    arrays: Mapping[str, Any] = _watchable({})
    job: Job = _watchable()
    other: ModelSource | None = _watchable()
    report: Report | None = _watchable()
    tab: Tab = _watchable(Tab.TRACE)
    lesson: int | None = _watchable()
    reopened: int = _watchable(0)  # counts the times that changed files were opened again
    file_checks: int = _watchable(0)  # counts the calls of `check_files`
    # The settings of the tabs' commands, which `commands.py` reads by name.
    as_dtype: str = _watchable("")
    every_node: bool = _watchable(False)
    expect: object = _watchable()
    swapped: bool = _watchable(False)
    tolerance: float | None = _watchable()
    fix_tolerance: float = _watchable(0.01)
    margin: float = _watchable(64)
    mistyped: Mapping[str, Mistake] = _watchable({})  # by the label of its field
    inherits_inputs: bool = _watchable(False)  # the last model's, not yet known to fit this one
    settings: Mapping[Tab, Mapping[str, str]] = _watchable({})  # as the address has them

    def __init__(self, policy: AccessPolicy = ANY_FILE, *, root: Path | None = None) -> None:
        super().__init__()
        self._scratch = ScratchFolder()
        self.policy = policy.also(FOLDER, self._scratch.path)
        self.runner = Runner(timeout=None if policy == ANY_FILE else limits.VISITOR_RUN_SECONDS)
        # Hands a callback to the UI thread. Until a page sets it, slow work runs inline.
        self.dispatch: Dispatch | None = None
        self.has_fix = False  # made or being made, which opening a tensor file must not cost
        self._root = root
        self._model: ModelSource | None = None
        # The first watcher of every name, so that no other sees what is about to be forgotten.
        self.param.watch(self._forget_settings, list(self.param), onlychanged=False)
        self.open_example(TRANSFORMER_FP16)

    @property
    def pair(self) -> Pair:
        return pair_of(self.job, self.other, self.compared, self.swapped)

    def locate(self, path: PathLike) -> Path:
        """The file or folder that a user means by `path`, if it may be read."""
        found = Path(path)
        if self.policy.allowed is None:
            found = Path(os.path.expanduser(found))  # noqa: PTH111 (Path's raises on ~nobody)
        if self._root is not None:
            found = self._root / found
        # The messages repeat what was typed: a visitor need not learn where the root lies.
        self.policy.check(found, shown=path)
        if not os.path.exists(found):  # noqa: PTH110 (Path's raises on a long name)
            raise FileError(f"there is no file {path}")
        if not (found.is_file() or found.is_dir()):
            raise FileError(f"{path} is a pipe or a device, not a file")
        return found

    def locate_sets(self, path: PathLike) -> Path:
        """The same for input sets, which may also be a pattern. A run checks each match."""
        parts = Path(path).parts
        fixed = len(list(takewhile(lambda part: not glob.has_magic(part), parts)))
        return (
            self.locate(Path(*parts[:fixed])).joinpath(*parts[fixed:])
            if parts[fixed:]
            else self.locate(path)
        )

    @cached_property
    def suggestions(self) -> list[str]:
        """Paths that can be typed: those of the files under the root."""
        return [] if self._root is None else files_under(self._root, self.policy)

    def open(self, paths: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
        """Show tensor files in Tensors, a model in Trace, and two models in Compare."""
        files = tuple(self.locate(path) for path in paths)
        sets = tuple(self.locate_sets(path) for path in inputs)
        models = [path for path in files if is_onnx_model(path, policy=self.policy)]
        changes: dict[str, Any] = {} if self.report is None else {"report": None}
        if files:
            changes |= {"files": files, "arrays": {}, "tab": Tab.TENSORS}
        if models or (files and self._may_compare(files)):
            changes["compared"] = files
        if models:
            fresh = {
                "job": Job(models[0], inputs=sets, policy=self.policy),
                "inherits_inputs": False,
            }
            changes |= {
                **(fresh if sets else self.job_for(models[0])),
                "other": models[1] if len(models) > 1 else None,
                "tab": Tab.COMPARE if len(models) > 1 else Tab.TRACE,
            }
        elif sets:
            changes |= {"job": replace(self.job, inputs=sets), "inherits_inputs": False}
        self.param.update(**changes)

    def _may_compare(self, tensor_files: tuple[Path, ...]) -> bool:
        """Whether these take Compare's place. One alone does not oust the user's own models."""
        sides = (side for side in self.pair[:2] if side is not None)
        has_own_models = self.pair.of_models and not all(map(is_example, sides))
        return not self.has_fix and (len(tensor_files) > 1 or not has_own_models)

    def mistype(self, label: str, mistake: Mistake) -> None:
        self.mistyped = {**self.mistyped, label: mistake}

    @contextmanager
    def mending(self, label: str) -> Iterator[None]:
        """Make the block's changes and forget the field's mistake, as one change."""
        with param.parameterized.batch_call_watchers(self):
            yield
            if label in self.mistyped:
                self.mistyped = {k: one for k, one in self.mistyped.items() if k != label}

    def watch_field(self, show: Callable[[], None], setting: str) -> None:
        """Call back whenever a setting may have changed, or a mistake may have come or gone."""
        names = list({setting, "mistyped", "job"})
        self.param.watch(lambda *_: show(), names, onlychanged=False)

    def check_files(self) -> None:
        """Take every result whose files have changed off the page."""
        self.file_checks += 1

    def job_for(self, model: ModelSource) -> dict[str, Any]:
        """The changes that open a model with the inputs of the last, which is often its source."""
        job = self.job
        examples = (TRANSFORMER_FP16.path.stem, TRANSFORMER_FP32.path.stem)
        # The example's inputs go only with the example, and with a model that was made from it.
        if any(map(is_example, job.inputs)) and not source_name(model).startswith(examples):
            job = _without_inputs(job)
        inherits = bool(job.inputs or job.feeds or job.dims or job.steps)
        inherits &= self.inherits_inputs or not _is_same(model, job.model)
        return {"job": replace(job, model=model, policy=self.policy), "inherits_inputs": inherits}

    def settle_inputs(self, fit: bool) -> None:
        """Keep the inherited inputs if they fit, or else go on with generated ones."""
        self.param.update(job=self.job if fit else _without_inputs(self.job), inherits_inputs=False)

    def adopt(self, **settings: Any) -> None:
        """Take on the settings of a report that is handed in, without dropping it for them."""
        with param.parameterized.discard_events(self):
            self.param.update(**settings)

    def open_example(self, example: Example) -> None:
        with param.parameterized.batch_call_watchers(self):
            self.open([example.path], [example.inputs] if example.inputs else [])
            if example in _TWINS:
                self.other = _TWINS[example].path

    def take_report(self, kind: type[R]) -> R | None:
        """The report that was handed in, once, if it is of this kind."""
        report = self.report
        if not isinstance(report, kind):
            return None
        self.adopt(report=None)
        return report

    def follow(
        self,
        tab: Tab,
        callback: Callable[[], None],
        *names: str,
        stale: Callable[[], None] = lambda: None,
        matters: Callable[[Set[str]], bool] = bool,
    ) -> None:
        """Call back now, and after each change to `names`, though not before `tab` is showing.

        `stale` hears of each change at once. `matters` is asked first, with the names that changed.
        """
        is_behind = False

        def changed(*events: param.parameterized.Event) -> None:
            nonlocal is_behind
            if matters({event.name for event in events}.intersection(names)):
                is_behind = True
                stale()
            if is_behind and self.tab is tab:
                is_behind = False
                callback()

        # An equal value counts too: a file that is opened again may have changed on disk.
        self.param.watch(changed, list({*names, "tab"}), onlychanged=False)
        callback()

    def scratch(self) -> Path:
        """This tab's own temporary folder."""
        with self.runner.while_open():
            return self._scratch.make()

    def close(self) -> None:
        self.runner.close()
        self._scratch.close()

    def _forget_settings(self, *events: param.parameterized.Event) -> None:
        changed = {event.name for event in events}
        if changed & {"other", "compared"}:
            self.adopt(swapped=False)
        if not _is_same(self.job.model, self._model):
            self._model = self.job.model
            self.adopt(**{name: self.param[name].default for name in _OF_ONE_MODEL})
        if "compared" in changed and self.mistyped:
            self.mistyped = {}  # aloud, for a tab that waits for it and follows nothing else here

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_same(one: ModelSource, other: ModelSource | None) -> bool:
    return one is other or (isinstance(one, Path) and one == other)


def _without_inputs(job: Job) -> Job:
    """Only where and how the job runs."""
    return Job(job.model, seed=job.seed, provider=job.provider, policy=job.policy, tf32=job.tf32)


def source_name(model: ModelSource) -> str:
    """A short name for a model."""
    return Path(model).name if isinstance(model, str | os.PathLike) else "model in memory"
