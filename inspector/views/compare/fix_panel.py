"""The part of the Compare tab that fixes A for float16, or repairs a quantised B."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import panel as pn

from nanscope.engine.analysis.fix.report import FixReport
from nanscope.engine.errors import UsageError

from ...markup.elements import banner, html, muted
from ...plots.precision import precision_plot
from ...present.fix import KEPT_COLUMNS, PLOT_TITLE, kept_rows, kept_title, summary
from ...widgets.download import Download, SavePage
from ...widgets.layout import card, plot, row, stack, toolbar
from ...widgets.table import Table
from ...widgets.text import Text
from ...widgets.typed_field import number
from ...workspace.commands import fix_command, repair_command
from ...workspace.state import Tab, Workspace
from ...workspace.work import Request
from ..result_view import ResultView
from .sides import side_name


class FixPanel(ResultView[FixReport]):
    """The form of a fix, on the workspace's inputs, and its result."""

    def __init__(self, workspace: Workspace, on_result: Callable[[], None] = lambda: None) -> None:
        super().__init__(workspace, fix_command, repair_command)
        self._on_result = on_result
        self.tolerance = self._number("fix_tolerance", "Fix tolerance", least=0)
        self.margin = self._number("margin", "Margin", least=1)
        self.button = pn.widgets.Button(
            label="Fix", color="primary", on_click=lambda _: self.start()
        )
        self.repair = pn.widgets.Button(
            label="Repair B", color="primary", on_click=lambda _: self.start(repairs=True)
        )
        self.download = Download(workspace, "Download model", self._file, self._has_report)
        self._save = SavePage(workspace, lambda: self.report, self._has_report)
        self._save.label = "Save fix report"
        self._about, self._summary, self._kept_title = Text(), Text(), Text()
        self._plot, self._table = plot(), Table(KEPT_COLUMNS, searchable=True, max_height=260)
        self._peaks = card(PLOT_TITLE, stack(self._plot))
        self._kept = card("", self._kept_title, self._table)
        buttons = (self.repair, self.button, self.download, self._save)
        controls = toolbar(self.tolerance, self.margin, *buttons)
        self._layout = stack(
            card("", self._about, controls, self.task, self._banner, self._summary),
            row(self._peaks, self._kept),
        )
        self.repair.visible = False
        self._result.follow(Tab.COMPARE, self._clear, self._wait)

    def offer_repair(self, is_quantised: bool) -> None:
        self.repair.visible = is_quantised
        self.button.color = "default" if is_quantised else "primary"
        self._describe()

    def start(self, *, repairs: bool = False) -> None:
        make = repair_command if repairs else fix_command
        if (command := self._command(make)) is not None:
            self._clear()
            self._result.narrow_to(make)
            self._workspace.has_fix = True
            self._run(command, "Repairing" if repairs else "Fixing", self._lost)

    def _number(self, name: str, label: str, *, least: float) -> pn.widgets.TextInput:
        usual = self._workspace.param[name].default
        read = partial(number, least=least, example=usual, empty=usual)
        return self._typed_setting(name, label, read, width=110)

    def _wait(self) -> None:
        """For a button, unless a field must be mended first."""
        self._clear()
        if mistakes := self._result.mistakes:
            self.task.refuse("\n".join(mistakes))

    def _lost(self) -> None:
        self._workspace.has_fix = False

    def _describe(self) -> None:
        a, b = map(side_name, self._workspace.pair[:2])
        about = html(
            "<b>Fix</b> {} {} {}",
            *(muted("makes as much of"), a),
            muted("float16 as is safe on these inputs, and checks it against float32."),
        )
        if self.repair.visible:
            about = html(
                "<b>Repair B</b> {} {} {} {}<br>{}",
                *(muted("puts the worst layers of"), b),
                muted("back in float, until it is within the tolerance of A."),
                *(muted("The margin plays no part in that."), about),
            )
        self._about.object = about

    def _clear(self) -> None:
        super()._clear()
        self._lost()
        self._describe()
        self._summary.object, self._plot.object = "", None
        self._peaks.visible = self._kept.visible = self._save.visible = self.download.visible = (
            False
        )
        self._on_result()

    def _draw(self, report: FixReport) -> None:
        self._banner.object, self._summary.object = banner(report), summary(report)
        self._plot.object = precision_plot(report) if report.peaks else None
        self._kept_title.object = html('<h2 class="ns-title">{}</h2>', kept_title(report))
        self._table.show(kept_rows(report), selected=None)
        self._peaks.visible, self._kept.visible = bool(report.peaks), bool(report.kept)
        self._save.visible, self.download.visible = True, bool(report.content)
        self._on_result()

    def _file(self, _: Request) -> tuple[str, bytes]:
        if (report := self.report) is None or report.content is None:
            raise UsageError("There is no verified model to download.")
        if report.quantised is not None:
            is_file = report.quantised in report.provenance.files
            return (
                f"{Path(report.quantised).stem if is_file else 'model'}_repaired.onnx",
                report.content,
            )
        files = report.provenance.files
        return f"{Path(files[0]).stem if files else 'model'}_mixed.onnx", report.content
