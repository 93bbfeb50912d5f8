"""What the Trace, Run and Compare tabs have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import panel as pn

from nanscope.engine.reports.sets import SetsReport
from nanscope.engine.wording import printable

from ..markup.elements import banner
from ..widgets.component import Component
from ..widgets.download import SavePage
from ..widgets.task import Task
from ..widgets.text import Text
from ..workspace.state import Workspace

R = TypeVar("R", bound=SetsReport[Any])


class ReportTab(Component, ABC, Generic[R]):
    """A tab that shows a report's verdict and one of its input sets, at first the worst."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.report: R | None = None
        self.task, self._banner = Task(workspace), Text()
        self.set_choice = pn.widgets.Select(label="Input set", width=260, visible=False)
        self.save = SavePage(workspace, lambda: self.report)
        self._watch(self._show_chosen_set, self.set_choice)

    @abstractmethod
    def _show_set(self, report: R, index: int) -> None: ...

    def _clear(self) -> None:
        self.task.reset()
        self.report, self._banner.object = None, ""
        self.set_choice.visible = False

    def _draw(self, report: R) -> None:
        sets = report.sets
        options = {printable(f"{i + 1}. {s.verdict}: {s.label}"): i for i, s in enumerate(sets)}
        worst = [one is report.worst for one in sets].index(True)
        with self._quietly():
            self.set_choice.param.update(options=options, value=worst, visible=len(sets) > 1)
        self.report, self._banner.object = report, banner(report)
        self._show_set(report, worst)

    def _show_chosen_set(self) -> None:
        if self.report is not None:
            self._show_set(self.report, self.set_choice.value)
