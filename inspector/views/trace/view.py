"""The Trace tab: where each NaN and Inf is born, why, and what becomes of it."""

from __future__ import annotations

from functools import partial
from typing import Any

import panel as pn

from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.analysis.trace.results import Fate, Origin, SetTrace
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.outline import Outline, site_of
from nanscope.engine.wording import counted

from ...markup.elements import Tone, html, muted, notice
from ...plots.magnitudes import key, magnitudes, plotted
from ...present.outlines import traced
from ...present.trace import ORIGIN_COLUMNS, forecast_tables, origin_row, story, worst_first
from ...widgets.layout import card, stack
from ...widgets.point_plot import PointPlot
from ...widgets.table import Table
from ...widgets.text import Text
from ...widgets.when_seen import WhenSeen
from ...workspace.commands import trace_command
from ...workspace.state import Tab, Workspace
from ..report_tab import ReportTab

_PRECISIONS = {"As stored": "", "As float16": "float16", "As bfloat16": "bfloat16"}
_NEXT_STEP = html("<p><b>Next:</b> Fix, in the Compare tab, makes a model that is safe.</p>")


class TraceView(ReportTab[TraceReport]):
    TAB, REPORT, WORDS = Tab.TRACE, TraceReport, ("Tracing", "Trace again")

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, trace_command)
        self._trace: SetTrace  # the set on show, whenever there is a report
        self._rows: list[Origin] = []
        self._story, self._key, self._forecast = Text(), Text(), Text()
        self._plot, self._forecast_card = PointPlot(workspace), card("Forecast", self._forecast)
        largest = card("Largest magnitude of each tensor", self._key, self._plot)
        self._lower_cards = stack(largest, self._forecast_card)
        self.precision = self._setting("as_dtype", pn.widgets.RadioButtonGroup(options=_PRECISIONS))
        self.show_harmless = pn.widgets.Checkbox(margin=0)
        self.origins = Table(ORIGIN_COLUMNS[:3], max_height=170)
        self._below = WhenSeen(workspace, height=280)
        self._on_select(self.origins, self._select_origin)
        self._watch(self._list_origins, self.show_harmless)
        findings = card("", self.origins, self.show_harmless, self._story)
        self._start([self.precision], findings, [self._below])

    def choose_step(self, step: int) -> None:
        """Show the record at this position of the timeline."""
        if self.report is not None and step in range(len(self._trace.timeline)):
            self.go_to(self._trace.timeline[step].address)

    def _adopt(self, source: Any) -> None:
        self._workspace.adopt(as_dtype=getattr(source, "as_dtype", None) or "")

    def _outline(self, report: TraceReport, index: int) -> Outline:
        return traced(report.outline, report.sets[index].timeline)

    def _show_set(self, report: TraceReport, index: int) -> None:
        self._trace = report.sets[index]
        self._list_origins()
        self._below.show(partial(self._draw_below, self._trace))

    def _list_origins(self) -> None:
        if self.report is None:
            return
        every = worst_first(self._trace)
        harmful = [origin for origin in every if origin.fate is not Fate.MASKED]
        label = f"Show {counted(len(every) - len(harmful), 'harmless origin')}"
        self.show_harmless.param.update(label=label, visible=len(every) > len(harmful))
        self._rows = every if self.show_harmless.value else harmful
        self.origins.visible = bool(self._rows)
        columns = [counted(len(self._rows), "origin"), *ORIGIN_COLUMNS[1:3]]
        self.origins.show((origin_row(one)[:3] for one in self._rows), columns=columns)

    def _select_origin(self) -> None:
        if self.report is None:
            return
        if self.origins.selected is not None:
            self.go_to(self._rows[self.origins.selected].address)
            return
        self._tell(None)
        if (step := self._trace.nearest_to_its_limit()) is not None:
            self.choose_step(step)

    def _node_chosen(self, address: Address, tensor: str | None) -> None:
        rows = [i for i, one in enumerate(self._rows) if site_of(one.address) == site_of(address)]
        exact = [i for i in rows if self._rows[i].address == address] or rows
        if self.origins.selected not in exact:
            with self._quietly():
                self.origins.selected = exact[0] if exact else None
        if self.origins.selected is not None:  # or else the last story stays, and names its node
            self._tell(self._rows[self.origins.selected])

    def _remark(self, address: Address, tensor: str | None) -> str:
        """A heatmap marks only NaN and Inf, so it would not show that anything is wrong."""
        origins = (one for one in self._trace.origins if one.address == address and one.is_finite)
        wrong = sum(origin.wrong_count for origin in origins)
        return f"It makes {counted(wrong, 'finite but wrong value')}." if wrong else ""

    def _tell(self, origin: Origin | None) -> None:
        trace = self._trace
        provider = self.report.provenance.provider if self.report else None
        told = notice(trace.failure, Tone.BAD) if trace.failure else html("")
        if origin is None:
            told += muted("No node has made a harmful NaN or Inf.")
        else:
            told += story(origin, trace, provider) + self._next_step(origin)
        self._story.object = told

    def _next_step(self, origin: Origin) -> str:
        return _NEXT_STEP if origin.is_due_to_float16 and origin.fate is not Fate.MASKED else ""

    def _draw_below(self, trace: SetTrace) -> pn.Column:
        self._forecast.object = forecast_tables(trace.forecast) if trace.forecast else ""
        self._forecast_card.visible = trace.forecast is not None
        self._key.object = key(trace.timeline)
        steps = plotted(trace.timeline)
        chart = magnitudes(trace.timeline, trace.parts) if steps else None
        self._plot.draw(chart, lambda order: self.choose_step(steps[order]))
        return self._lower_cards
