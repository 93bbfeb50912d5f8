"""The rule that no result stands beside settings or files that did not make it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from nanscope.engine.errors import FileChangedError, UsageError
from nanscope.engine.reports.base import Report

from .read_files import ReadFiles, named_by, read_by, recorded
from .state import Tab, Workspace
from .work import Request

R = TypeVar("R", bound=Report)
MakeCommand = Callable[..., Any]


class FileGuard:
    """Tells `on_change`, once, when a check of the workspace finds a result's files changed."""

    def __init__(self, workspace: Workspace, on_change: Callable[[FileChangedError], None]) -> None:
        self.files: ReadFiles | None = None
        self._on_change = on_change
        workspace.param.watch(self._check, ["tab", "file_checks"])

    def _check(self, *_: object) -> None:
        if self.files is not None and (change := self.files.change()) is not None:
            self.files = None
            self._on_change(change)


def handed_in(report: R) -> tuple[R, ReadFiles | None]:
    """A report from elsewhere, and its files. One that has outlived them is shown, and says so."""
    scanned = report.provenance.files if report.command == "scan" else ()
    named = [*named_by(getattr(report, "source", None)), *map(Path, scanned)]
    files = ReadFiles.at(named).also(read_by(report))
    if (change := files.change()) is None:
        return report, files
    warning = f"This report is out of date. {change}"
    return replace(report, warnings=(warning, *report.warnings)), None


class Result(Generic[R]):
    """A report, which is dropped once a setting is assigned or mistyped, or a file has changed.

    The settings are the parameters of the function that made its command, by name, and that is
    given nothing else. So a setting cannot reach a command without being followed.
    """

    def __init__(
        self,
        workspace: Workspace,
        *makers: MakeCommand,
        on_file_change: Callable[[FileChangedError], None] = lambda _: None,
    ) -> None:
        self.report: R | None = None
        self._workspace, self._makers = workspace, makers
        self._settings = self._all_settings = _settings_of(*makers)
        self._guard = FileGuard(workspace, on_file_change)

    def command(self, make: MakeCommand | None = None) -> Any:
        """What the settings ask for now. Raises while one of them is mistyped."""
        make = make or self._makers[0]
        if reasons := self._mistakes_in(_settings_of(make)):
            raise UsageError("\n".join(reasons))
        return make(*(getattr(self._workspace, name) for name in _settings_of(make)))

    @property
    def mistakes(self) -> list[str]:
        """What is wrong with each field that has a bearing on it."""
        return self._mistakes_in(self._settings)

    def narrow_to(self, make: MakeCommand) -> None:
        """Until it is dropped, follow only the settings of this one of its commands."""
        self._settings = _settings_of(make)

    def keep(self, report: R, files: ReadFiles | None) -> None:
        self.report, self._guard.files = report, files

    def drop(self) -> None:
        self.report, self._guard.files, self._settings = None, None, self._all_settings

    def follow(
        self, tab: Tab, on_drop: Callable[[], None], renew: Callable[[], None], *also: str
    ) -> None:
        """After a change, call `on_drop` at once, and `renew` as soon as `tab` is showing."""
        mistakes = self.mistakes

        def matters(changed: Set[str]) -> bool:
            nonlocal mistakes
            before, mistakes = mistakes, self.mistakes
            files = self._guard.files
            return (
                not changed.isdisjoint([*self._settings, *also])
                or ("mistyped" in changed and bool(mistakes or (before and self.report is None)))
                or ("reopened" in changed and (files is None or files.change() is not None))
            )

        def drop() -> None:
            self.drop()
            on_drop()

        names = (*self._all_settings, "mistyped", "reopened", *also)
        self._workspace.follow(tab, renew, *names, stale=drop, matters=matters)

    def _mistakes_in(self, settings: tuple[str, ...]) -> list[str]:
        typed = self._workspace.mistyped.items()
        return [f"{label}: {one.reason}" for label, one in typed if one.setting in settings]


def run_with_files(command: Any, request: Request) -> tuple[Any, ReadFiles]:
    """A command's report from the worker, and the files that made it."""
    files = ReadFiles.at(named_by(command))
    if hasattr(command, "versions"):  # its report knows them
        report = request.call(command.run)
        return report, files.also(read_by(report))
    report, read = request.call(partial(recorded, command.run))
    return report, files.also(read)


def _settings_of(*makers: MakeCommand) -> tuple[str, ...]:
    return tuple(dict.fromkeys(x for make in makers for x in inspect.signature(make).parameters))
