"""A part of a tab that shows the result of a command, and the widgets of its settings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from panel.widgets import Widget

from nanscope.engine.errors import UsageError
from nanscope.engine.reports.base import Report

from ..widgets.component import Component
from ..widgets.task import Task
from ..widgets.text import Text
from ..workspace.result import Result
from ..workspace.state import Workspace

R = TypeVar("R", bound=Report)
W = TypeVar("W", bound=Widget)

# Long warnings must not push the heatmap off the screen.
_FEW_LINES = ".ns-banner ul { max-height: 5.4em; overflow: auto; }"


class ResultView(Component, ABC, Generic[R]):
    """It keeps no setting and no report of its own, so `Result` can keep the two in step."""

    def __init__(self, workspace: Workspace, make_command: Callable[..., Any]) -> None:
        self._workspace = workspace
        self._result = Result[R](workspace, make_command)
        self._settings: dict[str, Widget] = {}
        self.task, self._banner = Task(workspace), Text(stylesheets=[_FEW_LINES])

    @property
    def report(self) -> R | None:
        return self._result.report

    @abstractmethod
    def _draw(self, report: R) -> None: ...

    def _setting(self, name: str, widget: W) -> W:
        """Make a widget show and edit one of the workspace's settings."""
        widget.value = getattr(self._workspace, name)
        self._watch(lambda: setattr(self._workspace, name, widget.value), widget)
        self._settings[name] = widget
        return widget

    def _clear(self) -> None:
        """Stop the work, and take the result off the page."""
        self.task.reset()
        self._result.report, self._banner.object = None, ""
        with self._quietly():
            for name, widget in self._settings.items():
                widget.value = getattr(self._workspace, name)

    def _command(self) -> Any:
        """What the settings ask for; None if they make no sense, which is then said."""
        try:
            return self._result.command()
        except UsageError as error:
            self.task.refuse(str(error))
            return None

    def _accept(self, report: R) -> None:
        self._result.report = report
        self._draw(report)
