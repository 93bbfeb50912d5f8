"""The Trace tab: where each NaN and Inf is born, why, and what becomes of it."""

from __future__ import annotations

import panel as pn
from panel.viewable import Viewable, Viewer

from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.analysis.trace.results import Fate, Origin, SetTrace
from nanscope.engine.wording import counted

from ...markup.elements import Tone, banner, html, muted, notice
from ...plots.magnitudes import key, magnitudes, plotted
from ...present.trace import ORIGIN_COLUMNS, forecast_tables, origin_row, story, worst_first
from ...widgets.download import SavePage
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.model_form import ModelForm
from ...widgets.point_plot import PointPlot
from ...widgets.set_choice import SetChoice
from ...widgets.table import Table
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace
from .node import ChosenNode

_PRECISIONS = {"As stored": "", "As float16": "float16", "As bfloat16": "bfloat16"}
_NEXT_STEP = html("<p><b>Next:</b> Fix, in the Compare tab, makes a model that is safe.</p>")


class TraceView(Viewer):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.report: TraceReport | None = None
        self._rows: list[Origin] = []
        self.task = Task(workspace)
        self._banner, self._failure, self._story, self._forecast = Text(), Text(), Text(), Text()
        self.precision = pn.widgets.RadioButtonGroup(options=_PRECISIONS, margin=0)
        self.set_choice = SetChoice()
        self.show_harmless = pn.widgets.Checkbox(margin=0)
        self.origins = Table(ORIGIN_COLUMNS, max_height=200)
        self._key, self._plot = Text(), PointPlot(workspace)
        self.node = ChosenNode(workspace, self.choose)
        self._layout = self._lay_out()
        self.origins.param.watch(self._select_origin, "selected")
        self.show_harmless.param.watch(self._list_origins, "value")
        self.set_choice.param.watch(self._show_set, "value")
        self._switch = self.precision.param.watch(lambda _: self._refresh(), "value")
        workspace.follow(Tab.TRACE, self._refresh, "job")

    def __panel__(self) -> Viewable:
        return self._layout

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

    @property
    def _trace(self) -> SetTrace:
        assert self.report is not None
        return self.report.sets[int(self.set_choice.value)]

    def _lay_out(self) -> Viewable:
        again = pn.widgets.Button(label="Trace again", on_click=lambda _: self._refresh())
        save = SavePage(self._workspace, lambda: self.report)
        self._forecast_card = card("Forecast", self._forecast)
        origins = card("Origins", self.origins, self.show_harmless, self._story)
        climb = card("Largest magnitude of each tensor", self._key, self._plot)
        self._results = stack(
            self._failure,
            row(
                stack(origins, width=500),
                stack(climb, self.node.drawing),
            ),
            self.node,
            self._forecast_card,
        )
        controls = toolbar(ModelForm(self._workspace), self.precision, self.set_choice, again, save)
        return stack(self._banner, self.task, controls, self._results)

    def _refresh(self) -> None:
        self.report, self._rows, self._banner.object = None, [], ""
        self._results.visible = self.set_choice.visible = False
        self.node.clear()
        if report := self._workspace.take_report(TraceReport):
            self.precision.param.unwatch(self._switch)
            self.precision.value = report.worst.forecast.dtype if report.worst.forecast else ""
            self._switch = self.precision.param.watch(lambda _: self._refresh(), "value")
            self._draw(report)
            return
        command = TraceCommand(self._workspace.job, self.precision.value or None)
        self.task.call(command.run, self._draw, label="Tracing")

    def _draw(self, report: TraceReport) -> None:
        self.set_choice.offer(report.sets, report.worst)
        self.report, self._banner.object = report, banner(report)
        self._show_set()

    def _show_set(self, *_: object) -> None:
        if self.report is None:
            return
        trace = self._trace
        self._failure.object = notice(trace.failure, Tone.BAD) if trace.failure else ""
        self._forecast.object = forecast_tables(trace.forecast) if trace.forecast else ""
        self._forecast_card.visible = trace.forecast is not None
        self._key.object = key(trace.timeline)
        if positions := plotted(trace.timeline):
            self._plot.draw(magnitudes(trace.timeline), lambda point: self.choose(positions[point]))
        else:
            self._plot.clear()
        self._results.visible = True
        self._list_origins()

    def _list_origins(self, *_: object) -> None:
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
            if origin.overflows_float16 and origin.fate is not Fate.MASKED:
                self._story.object += _NEXT_STEP
            position = trace.position_of(origin)
        self.node.drawing.visible = position is not None
        if position is not None:
            self.node.display(self.report, self.set_choice.value, position)
