"""A part of a tab that shows the result of a command, and the widgets of its settings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from panel.widgets import TextInput, Widget

from nanscope.engine.errors import FileChangedError, UsageError
from nanscope.engine.reports.base import Report

from ..widgets.component import Component
from ..widgets.task import Task
from ..widgets.text import Text
from ..widgets.typed_field import TypedField
from ..workspace.read_files import ReadFiles
from ..workspace.result import MakeCommand, Result, run_with_files
from ..workspace.state import Workspace

R = TypeVar("R", bound=Report)
W = TypeVar("W", bound=Widget)

# Long warnings must not push the heatmap off the screen.
_FEW_LINES = ".ns-banner ul { max-height: 5.4em; overflow: auto; }"


class ResultView(Component, ABC, Generic[R]):
    """It keeps no setting and no report of its own, so `Result` can keep the two in step."""

    def __init__(self, workspace: Workspace, *makers: MakeCommand) -> None:
        self._workspace = workspace
        self._result = Result[R](workspace, *makers, on_file_change=self._outdate)
        self._fields: list[TypedField] = []
        self._settings: dict[str, Widget] = {}
        self.task, self._banner = Task(workspace), Text(stylesheets=[_FEW_LINES])

    @property
    def report(self) -> R | None:
        return self._result.report

    @abstractmethod
    def _draw(self, report: R) -> None: ...

    def _has_report(self) -> bool:
        return self.report is not None

    def _setting(self, name: str, widget: W) -> W:
        """Make a widget show and edit one of the workspace's settings."""
        widget.value = getattr(self._workspace, name)
        self._watch(lambda: setattr(self._workspace, name, widget.value), widget)
        self._settings[name] = widget
        return widget

    def _typed_setting(
        self, name: str, label: str, read: Callable[[str], Any], **params: Any
    ) -> TextInput:
        """The same for a setting that is typed."""
        self._fields.append(field := TypedField(self._workspace, label, name, read, **params))
        return field.box

    def _clear(self) -> None:
        """Stop the work, and take the result off the page."""
        self.task.reset()
        self._result.drop()
        self._banner.object = ""
        for field in self._fields:
            field.show()
        with self._quietly():
            for name, widget in self._settings.items():
                widget.value = getattr(self._workspace, name)

    def _outdate(self, change: FileChangedError) -> None:
        self._clear()
        self.task.outdate(change)

    def _command(self, make: MakeCommand | None = None) -> Any:
        """What the settings ask for; None if they make no sense, which is then said."""
        try:
            return self._result.command(make)
        except UsageError as error:
            self.task.refuse(str(error))
            return None

    def _run(self, command: Any, label: str, failed: Callable[[], None] | None = None) -> None:
        work = partial(run_with_files, command)
        self.task.start(work, lambda made: self._accept(*made), label=label, failed=failed)

    def _accept(self, report: R, files: ReadFiles | None) -> None:
        self._result.keep(report, files)
        self._workspace.check_files()  # its own, and those of results that are older
        if self.report is not None:
            self._draw(report)
