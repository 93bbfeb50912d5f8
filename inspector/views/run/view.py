"""The Run tab: typed inference, checked against the reference."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import panel as pn
from markupsafe import Markup

from nanscope.engine.analysis.run.report import RunReport
from nanscope.engine.analysis.run.results import NodeCheck, OutputCheck, SetCheck
from nanscope.engine.models.signature import Signature
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.outline import Outline, site_of
from nanscope.engine.reports.tensors import Fetched

from ...markup.elements import code, html, muted
from ...plots.errors import node_errors
from ...present import run as parts
from ...present.content import Page, Section
from ...present.outlines import checked
from ...widgets.chosen import Listed, Side
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.pair import PairPart
from ...widgets.point_plot import PointPlot
from ...widgets.table import Table
from ...widgets.task import Task
from ...widgets.text import Text
from ...widgets.when_seen import WhenSeen
from ...workspace.commands import run_command
from ...workspace.state import Tab, Workspace
from ..report_tab import ReportTab
from .expected import ExpectedOutputs, named
from .shapes import ExpectedShapes

_FROM_EXPECTED = "Error from expected"
_ONLY_OUTPUTS = "Only the outputs were checked. Tick “Every node” to compare each node."


class RunView(ReportTab[RunReport]):
    TAB, REPORT, WORDS = Tab.RUN, RunReport, ("Running", "Run again")

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, run_command)
        self._outputs: list[OutputCheck] = []
        self._nodes: list[NodeCheck] = []
        self.every_node = self._setting(
            "every_node", pn.widgets.Checkbox(label="Every node", width=100)
        )
        self.loose_dims = pn.widgets.Checkbox(label="Loose named dimensions", width=200)
        self.outputs = Table(parts.BRIEF_OUTPUT_COLUMNS, max_height=130)
        self.nodes = Table(parts.BRIEF_NODE_COLUMNS, searchable=True, max_height=200)
        self._findings, self._reading = Text(), Task(workspace)
        self._below = WhenSeen(workspace, height=280)
        self._declared = WhenSeen(workspace, height=200)
        self._sizes: dict[str, int] = {}
        self._signature, self._tables, self.shapes = Text(), Text(), ExpectedShapes()
        self._plot = PointPlot(workspace)
        hint = Text(muted("Both executors were given the same inputs at each node."))
        self._plot_card = card("Error by node", hint, self._plot)
        self._lower_cards = stack(self._plot_card, card("Outputs and findings", self._tables))
        self._model_cards = row(
            card("Signature", self._signature), card("Expected shapes", self.shapes)
        )
        self._on_select(self.outputs, self._select_output)
        self._on_select(self.nodes, self._select_node)
        self._watch(self._use_loose_dims, self.loose_dims)
        findings = card("", self.outputs, self._findings, self.nodes)
        self._start([self.every_node], findings, [self._below], [self._declared])

    @cached_property
    def expected(self) -> ExpectedOutputs:
        return ExpectedOutputs(self._workspace)

    def page(self) -> Page | None:
        page = super().page()
        if page is None or not (checks := self.shapes.checks()):
            return page
        sections = [Section("Expected shapes", checks), *page.sections]
        return replace(page, sections=sections, warnings=[*self.shapes.failures, *page.warnings])

    def _adopt(self, source: Any) -> None:
        self._workspace.adopt(expect=source.expect, every_node=source.every_node)

    def _form_parts(self) -> Iterable[Any]:
        self.form.suggest_dims(self._sizes)
        return [self.form, toolbar(self.expected, self.loose_dims)]

    def _summary(self) -> list[Markup]:
        expect = self._workspace.expect
        expected = [] if expect is None else [html("{} {}", muted("expected"), named(expect))]
        return super()._summary() + expected

    def _use_loose_dims(self) -> None:
        self._workspace.job = replace(self._workspace.job, loose_dims=self.loose_dims.value)

    def _clear(self) -> None:
        super()._clear()
        self._reading.reset()
        self._declared.show(None)
        with self._quietly():
            self.loose_dims.value = self._workspace.job.loose_dims

    def _failed(self) -> None:
        """The signature stands beside an error, which is often about the inputs."""
        super()._failed()
        show = partial(self._show_signature, result=None)
        self._reading.call(self._workspace.job.signature, show, label="Reading")

    def _outline(self, report: RunReport, index: int) -> Outline:
        return checked(report.outline, report.sets[index])

    def _show_set(self, report: RunReport, index: int) -> None:
        result = report.sets[index]
        self._outputs, self._nodes = result.outputs_worst_first, parts.nodes_worst_first(result)
        hint = muted(_ONLY_OUTPUTS) if result.checked and not result.nodes else ""
        self._findings.object = html("{}{}", parts.explanations(result), hint)
        self.nodes.visible = bool(self._nodes)
        with self._quietly():
            self.outputs.show(map(parts.brief_output_row, self._outputs), selected=None)
            self.nodes.show(map(parts.brief_node_row, self._nodes), selected=None)
        if result.primary is not None:
            self.go_to(result.primary)
        if self.browser.chosen is None:
            self.outputs.selected = 0 if self._outputs else None
        self._below.show(partial(self._draw_below, report, result))
        self._show_signature(report.signature, result)

    def _node_chosen(self, address: Address, tensor: str | None) -> None:
        rows = (i for i, one in enumerate(self._nodes) if site_of(one.address) == site_of(address))
        with self._quietly():
            self.nodes.selected, self.outputs.selected = next(rows, None), None

    def _remark(self, address: Address, tensor: str | None) -> str:
        result = self.report.sets[self.set_choice.value] if self.report else None
        findings = (*result.divergences, *result.unchecked) if result else ()
        return next((x.reason for x in findings if site_of(x.address) == site_of(address)), "")

    def _select_node(self) -> None:
        if self.report is not None and self.nodes.selected is not None:
            self.go_to(self._nodes[self.nodes.selected].address)

    def _select_output(self) -> None:
        """An output is shown as the whole run gave it, which the report has kept."""
        if self.report is None or self.outputs.selected is None:
            return
        output = self._outputs[self.outputs.selected]
        with self._quietly():
            self.nodes.selected = None
        declared = (one.dims for one in self.report.signature.outputs if one.name == output.name)
        names = [dim if isinstance(dim, str) else None for dim in next(declared, None) or ()]
        pair = Fetched(output.name, output.value, output.reference, axis_names=tuple(names))
        listed = Listed.of(pair, "output", self.SIDES)
        side = PairPart.ERROR.value if output.reason else ""
        if output.expected is not None and output.expected.value is not None:
            other = replace(pair, reference=output.expected.value)
            more = {
                "Expected": Side(other, PairPart.REFERENCE),
                _FROM_EXPECTED: Side(other, PairPart.ERROR),
            }
            listed = replace(listed, sides={**listed.sides, **more})
            side = side or _FROM_EXPECTED * bool(output.unexpected)
        reason = output.reason or (output.unexpected and f"Not as expected: {output.unexpected}")
        where = muted(f"as the whole run on {self.report.provider} gave it")
        writer = self.browser.outline.writer_of(output.name)
        if not listed.sides and writer is not None:  # of many sets, a report keeps only a few
            self.choose(writer, output.name)
            return
        self.browser.go_to(writer)
        self.chosen.begin(html("<p>{} {}</p><p>{}</p>", code(output.name), where, reason or ""))
        self.chosen.offer(
            [listed] * bool(listed.sides), side="" if output.counts.has_issues else side
        )

    def _draw_below(self, report: RunReport, result: SetCheck) -> pn.Column:
        self._tables.object = parts.output_table(result) + parts.findings(report, result)
        self._plot_card.visible = bool(result.nodes)
        chart = node_errors(result.nodes) if result.nodes else None
        self._plot.draw(chart, lambda order: self.go_to(result.nodes[order].address))
        return self._lower_cards

    def _show_signature(self, signature: Signature, result: SetCheck | None) -> None:
        shapes = {} if result is None else result.shapes
        self._signature.object = parts.signature_table(signature, shapes)
        self.shapes.display(signature, shapes)
        self._declared.show(lambda: self._model_cards)
        self._sizes = {} if result is None else dict(result.sizes)
        if self.fold.is_built:
            self.form.suggest_dims(self._sizes)
