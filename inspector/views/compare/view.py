"""The Compare tab: where two models or tensor files part, and the fix for float16."""

from __future__ import annotations

import panel as pn

from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.diff.report import DiffReport
from nanscope.engine.analysis.diff.results import SetDiff
from nanscope.engine.analysis.pairing.tensor_diff import TensorDiff
from nanscope.engine.models.job import Job, ModelSource

from ...markup.elements import html, muted, placeholder
from ...plots.errors import tensor_errors
from ...present import diff as parts
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.model_form import ModelForm
from ...widgets.point_plot import PointPlot
from ...widgets.table import Table
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace
from ..report_tab import ReportTab
from .fix_panel import FixPanel
from .heatmaps import Heatmaps
from .sides import Sides


class CompareView(ReportTab[DiffReport]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._compared: tuple[Job, ModelSource] | None = None
        self._result = SetDiff()
        self._rows: list[TensorDiff] = []
        self.invitation = Text()
        self.sides = Sides(workspace, self._refresh)
        self.tolerance = pn.widgets.FloatInput(
            label="Comparison tolerance",
            value=None,
            placeholder="by dtype",
            start=0,
            step=0.005,
            width=150,
        )
        self.suspects = Table(parts.SUSPECT_COLUMNS, max_height=300)
        self.tensors = Table(parts.TENSOR_COLUMNS, searchable=True, max_height=290)
        self.heatmaps, self.fix = Heatmaps(workspace), FixPanel(workspace)
        self._plot, self._legend, self._gaps = PointPlot(workspace), Text(), Text()
        self._layout = self._lay_out()
        self.fix.param.watch(self._invite, "has_result")
        self.suspects.param.watch(self._select_suspect, "selected")
        self.tensors.param.watch(self._select_tensor, "selected")
        self._watch(self._refresh, self.tolerance)
        workspace.follow(Tab.COMPARE, self._refresh, "job", "other", "files", "report")

    def _lay_out(self) -> pn.Column:
        self._form, self._fix_frame = toolbar(ModelForm(self._workspace)), stack(self.fix)
        self._plot_card = card("", self._legend, self._plot)
        self._suspects_card = card("Suspects", Text(muted(parts.SUSPECTS_HINT)), self.suspects)
        self._gaps_card = card("Not compared", self._gaps)
        tables = row(self._suspects_card, card("Tensors", self.tensors))
        self._results = stack(self._plot_card, tables, self.heatmaps, self._gaps_card)
        return stack(
            self._banner,
            self.invitation,
            self.task,
            toolbar(self.sides, self.tolerance, self.set_choice, self.save),
            self._form,
            self._results,
            self._fix_frame,
        )

    def _refresh(self) -> None:
        self._clear()
        if report := self._workspace.take_report(DiffReport):
            self.sides.keep_order()
        self._compared = self.sides.current()
        self._form.visible = self._fix_frame.visible = self.sides.of_models
        if report:
            if isinstance(report.source, DiffCommand):
                with self._quietly():
                    self.tolerance.value = report.source.tolerance
            self._draw(report)
        elif self._compared is not None:
            command = DiffCommand(*self._compared, self.tolerance.value)
            self.task.call(command.run, self._draw, label="Comparing")
        self._invite()

    def _invite(self, *_: object) -> None:
        """Ask for B, unless a fix, which needs none, is on show."""
        of_models = self._fix_frame.visible
        noun = "model, such as a float16 or int8 copy" if of_models else "tensor file"
        lacks_side = self._compared is None and self.report is None
        wanted = lacks_side and not (of_models and self.fix.has_result)
        hint = placeholder("Nothing to compare yet", f"Open as B a second {noun}.")
        self.invitation.object = hint if wanted else ""

    def _clear(self) -> None:
        super()._clear()
        self._results.visible = self.save.visible = False
        self.heatmaps.clear()

    def _show_set(self, report: DiffReport, index: int) -> None:
        title, legend = parts.plot_words(report)
        self._legend.object = html('<h2 class="ns-title">{}</h2>{}', title, muted(legend))
        self._result = result = report.sets[index]
        self._rows = parts.worst_first(result)
        self._gaps.object = gaps = parts.not_compared(result)
        self._gaps_card.visible = bool(gaps)
        self._suspects_card.visible = bool(result.suspects)
        plotted = parts.plotted(result)
        self._plot_card.visible = bool(plotted)
        chart = tensor_errors(plotted, result.suspects) if plotted else None
        self._plot.draw(chart, lambda order: self._go_to(plotted[order].name))
        self._results.visible = self.save.visible = True
        self.suspects.selected = None
        follows_suspect = bool(result.suspects)
        self.tensors.show(
            map(parts.tensor_row, self._rows), selected=None if follows_suspect else 0
        )
        self.suspects.show(
            map(parts.suspect_row, result.suspects), selected=0 if follows_suspect else None
        )

    def _select_suspect(self, *_: object) -> None:
        if self.suspects.selected is not None:
            self._go_to(self._result.suspects[self.suspects.selected].tensor)

    def _go_to(self, name: str) -> None:
        found = (index for index, tensor in enumerate(self._rows) if tensor.name == name)
        self.tensors.selected = next(found, None)

    def _select_tensor(self, *_: object) -> None:
        if self.report is None or self.tensors.selected is None:
            self.heatmaps.clear()
            return
        tensor = self._rows[self.tensors.selected]
        chosen = self.suspects.selected
        if chosen is not None and self._result.suspects[chosen].tensor != tensor.name:
            self.suspects.selected = None
        self.heatmaps.display(self.report, tensor, self.set_choice.value)
