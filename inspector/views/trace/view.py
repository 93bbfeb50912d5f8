"""The Trace tab: where each NaN and Inf is born, why, and what becomes of it."""

from __future__ import annotations

import panel as pn

from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.analysis.trace.results import Fate, Origin, SetTrace
from nanscope.engine.wording import counted

from ...markup.elements import Tone, html, muted, notice
from ...plots.magnitudes import key, magnitudes, plotted
from ...present.trace import ORIGIN_COLUMNS, forecast_tables, origin_row, story, worst_first
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.model_form import ModelForm
from ...widgets.point_plot import PointPlot
from ...widgets.table import Table
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace
from ..report_tab import ReportTab
from .node import ChosenNode

_PRECISIONS = {"As stored": "", "As float16": "float16", "As bfloat16": "bfloat16"}
_NEXT_STEP = html("<p><b>Next:</b> Fix, in the Compare tab, makes a model that is safe.</p>")


class TraceView(ReportTab[TraceReport]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._trace: SetTrace  # the set on show, whenever there is a report
        self._rows: list[Origin] = []
        self._failure, self._story, self._forecast = Text(), Text(), Text()
        self.precision = pn.widgets.RadioButtonGroup(options=_PRECISIONS, margin=0)
        self.show_harmless = pn.widgets.Checkbox(margin=0)
        self.origins = Table(ORIGIN_COLUMNS, max_height=200)
        self._key, self._plot = Text(), PointPlot(workspace)
        self.node = ChosenNode(workspace, self.choose)
        self._layout = self._lay_out()
        self.origins.param.watch(self._select_origin, "selected")
        self._watch(self._list_origins, self.show_harmless)
        self._watch(self._refresh, self.precision)
        workspace.follow(Tab.TRACE, self._refresh, "job")

    def choose(self, position: int) -> None:
        """Show the step at this position of the timeline."""
        if self.report is None or position not in range(len(self._trace.timeline)):
            return
        address = self._trace.timeline[position].address
        listed = next((i for i, origin in enumerate(self._rows) if origin.address == address), None)
        if listed not in (None, self.origins.selected):
            self.origins.selected = listed
        else:
            self.node.display(self.report, self.set_choice.value, position)

    def _lay_out(self) -> pn.Column:
        again = pn.widgets.Button(label="Trace again", on_click=lambda _: self._refresh())
        self._forecast_card = card("Forecast", self._forecast)
        origins = card("Origins", self.origins, self.show_harmless, self._story)
        largest = card("Largest magnitude of each tensor", self._key, self._plot)
        self._results = stack(
            self._failure,
            row(
                stack(origins, width=500),
                stack(largest, self.node.drawing),
            ),
            self.node,
            self._forecast_card,
        )
        form = ModelForm(self._workspace)
        controls = toolbar(form, self.precision, self.set_choice, again, self.save)
        return stack(self._banner, self.task, controls, self._results)

    def _refresh(self) -> None:
        self._clear()
        self._rows, self._results.visible = [], False
        self.node.clear()
        if report := self._workspace.take_report(TraceReport):
            with self._quietly():
                self.precision.value = report.worst.forecast.dtype if report.worst.forecast else ""
            self._draw(report)
        else:
            command = TraceCommand(self._workspace.job, self.precision.value or None)
            self.task.call(command.run, self._draw, label="Tracing")

    def _show_set(self, report: TraceReport, index: int) -> None:
        self._trace = trace = report.sets[index]
        self._failure.object = notice(trace.failure, Tone.BAD) if trace.failure else ""
        self._forecast.object = forecast_tables(trace.forecast) if trace.forecast else ""
        self._forecast_card.visible = trace.forecast is not None
        self._key.object = key(trace.timeline)
        positions = plotted(trace.timeline)
        chart = magnitudes(trace.timeline) if positions else None
        self._plot.draw(chart, lambda order: self.choose(positions[order]))
        self._results.visible = True
        self._list_origins()

    def _list_origins(self) -> None:
        if self.report is None:
            return
        every = worst_first(self._trace)
        harmful = [origin for origin in every if origin.fate is not Fate.MASKED]
        label = f"Show {counted(len(every) - len(harmful), 'harmless origin')}"
        self.show_harmless.param.update(label=label, visible=len(every) > len(harmful))
        self._rows = every if self.show_harmless.value else harmful
        self.origins.visible = bool(self._rows)
        self.origins.show(map(origin_row, self._rows))

    def _select_origin(self, *_: object) -> None:
        if self.report is None:
            return
        trace = self._trace
        if self.origins.selected is None:
            self._story.object = muted("No node has made a harmful NaN or Inf.")
            position = trace.nearest_to_its_limit()
        else:
            origin = self._rows[self.origins.selected]
            self._story.object = story(origin, trace, self.report.provenance.provider)
            if origin.is_due_to_float16 and origin.fate is not Fate.MASKED:
                self._story.object += _NEXT_STEP
            position = trace.position_of(origin)
        self.node.drawing.visible = position is not None
        if position is not None:
            self.node.display(self.report, self.set_choice.value, position)
