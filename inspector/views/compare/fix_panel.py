"""The part of the Compare tab that makes a mixed-precision model and offers it for download."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import panel as pn
import param

from nanscope.engine.analysis.fix.command import FixCommand
from nanscope.engine.analysis.fix.report import FixReport
from nanscope.engine.errors import UsageError

from ...markup.elements import banner, code, html, muted
from ...plots.precision import precision_plot
from ...present.fix import KEPT_COLUMNS, PLOT_TITLE, kept_rows, summary
from ...widgets.component import Component
from ...widgets.download import Download, SavePage
from ...widgets.layout import card, plot, stack, toolbar
from ...widgets.table import Table
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace, source_name
from ...workspace.work import Request


class FixPanel(Component, param.Parameterized):
    """The form that fixes the workspace's model, on its inputs, and the result."""

    has_result = param.Boolean()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.report: FixReport | None = None
        self.tolerance = pn.widgets.FloatInput(
            label="Fix tolerance", value=0.01, start=0, step=0.005, width=110
        )
        self.margin = pn.widgets.FloatInput(label="Margin", value=64, start=1, step=8, width=110)
        self.button = pn.widgets.Button(
            label="Fix", color="primary", on_click=lambda _: self.start()
        )
        self.download = Download(workspace, "Download model", self._file, visible=False)
        self._save = SavePage(workspace, lambda: self.report, visible=False)
        self._save.label = "Save fix report"
        self.task = Task(workspace)
        self._about, self._banner, self._summary = Text(), Text(), Text()
        self._plot, self._table = plot(), Table(KEPT_COLUMNS, searchable=True, max_height=320)
        self._peaks = card(PLOT_TITLE, self._plot, visible=False)
        self._kept = card("Nodes in float32", self._table, visible=False)
        controls = toolbar(self.tolerance, self.margin, self.button, self.download, self._save)
        self._layout = stack(
            card("Fix for float16", self._about, controls, self.task, self._banner, self._summary),
            self._peaks,
            self._kept,
        )
        workspace.follow(Tab.COMPARE, self._reset, "job")

    def start(self) -> None:
        options: Any = {"tolerance": self.tolerance.value, "margin": self.margin.value}
        self._draw(None)
        self.task.call(FixCommand(self._workspace.job, **options).run, self._draw, label="Fixing")

    def _reset(self) -> None:
        self.task.cancel()
        self._about.object = html(
            "{} {} {}",
            muted("Makes as much of"),
            code(source_name(self._workspace.job.model)),
            muted("float16 as is safe on these inputs, and checks it against float32."),
        )
        self._draw(None)

    def _draw(self, report: FixReport | None) -> None:
        self.report = report
        self._banner.object = "" if report is None else banner(report)
        self._summary.object = "" if report is None else summary(report)
        self._plot.object = precision_plot(report) if report and report.peaks else None
        self._table.show(kept_rows(report) if report else [], selected=None)
        self._peaks.visible = self._plot.object is not None
        self._kept.visible = bool(report and report.kept)
        self._save.visible = self.has_result = report is not None
        self.download.visible = bool(report and report.content)

    def _file(self, _: Request) -> tuple[str, bytes]:
        if self.report is None or self.report.content is None:
            raise UsageError("There is no verified model to download.")
        files = self.report.provenance.files
        return f"{Path(files[0]).stem if files else 'model'}_mixed.onnx", self.report.content
