"""The Run tab: typed inference, checked against the reference."""

from __future__ import annotations

from dataclasses import replace

import panel as pn

from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.run.report import RunReport
from nanscope.engine.analysis.run.results import OutputCheck, SetCheck
from nanscope.engine.models.axes import format_dims
from nanscope.engine.models.signature import Signature
from nanscope.engine.reports.tensors import Fetched

from ...markup.elements import code, html, muted
from ...present.run import OUTPUT_COLUMNS, findings, output_row, signature_table
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.model_form import ModelForm
from ...widgets.table import Table
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace
from ..report_tab import ReportTab
from .expected import ExpectedOutputs
from .nodes import NodeErrors
from .pair import PairExplorer
from .shapes import ExpectedShapes


class RunView(ReportTab[RunReport]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._rows: list[OutputCheck] = []
        self._form = ModelForm(workspace)
        self.expected = ExpectedOutputs(workspace, self._refresh)
        self.every_node = pn.widgets.Checkbox(label="Every node", width=105)
        self.loose_dims = pn.widgets.Checkbox(label="Loose named dimensions", width=200)
        self._findings, self._signature = Text(), Text()
        self.shapes = ExpectedShapes()
        self.outputs = Table(OUTPUT_COLUMNS, max_height=200)
        self.explorer, self.nodes = PairExplorer(workspace), NodeErrors(workspace)
        self._layout = self._lay_out()
        self.outputs.param.watch(self._select_output, "selected")
        self._watch(self._use_loose_dims, self.loose_dims)
        self._watch(self._refresh, self.every_node)
        workspace.follow(Tab.RUN, self._refresh, "job")

    def _lay_out(self) -> pn.Column:
        again = pn.widgets.Button(label="Run again", on_click=lambda _: self._refresh())
        switches = (self.every_node, self.loose_dims)
        self._findings_card = card("Findings", self._findings)
        self._outputs_card = card("Outputs", self.outputs, self.explorer)
        self._model_cards = stack(
            card("Signature", self._signature), card("Expected shapes", self.shapes), width=680
        )
        self._node_cards = stack(self.nodes)
        return stack(
            self._banner,
            self.task,
            toolbar(self._form),
            self.expected,
            toolbar(*switches, self.set_choice, again, self.save),
            self._findings_card,
            row(self._model_cards, self._outputs_card),
            self._node_cards,
        )

    def _refresh(self) -> None:
        job = self._workspace.job
        self._clear()
        with self._quietly():
            self.loose_dims.value = job.loose_dims
        self.expected.follow_model()
        if report := self._workspace.take_report(RunReport):
            self.expected.show(getattr(report.source, "expect", None))
            self._draw(report)
        else:
            self.task.call(job.signature, self._run, label="Reading")

    def _run(self, signature: Signature) -> None:
        """Run the model. Its signature comes first, to stand beside an error about the inputs."""
        self._show_signature(signature, None)
        command = RunCommand(
            self._workspace.job, every_node=self.every_node.value, expect=self.expected.value
        )
        self.task.call(command.run, self._draw, label="Running")

    def _use_loose_dims(self) -> None:
        self._workspace.job = replace(self._workspace.job, loose_dims=self.loose_dims.value)

    def _clear(self) -> None:
        super()._clear()
        self._rows = []
        self.outputs.show([])
        self.nodes.clear()
        for part in (self._findings_card, self._outputs_card, self._model_cards, self._node_cards):
            part.visible = False

    def _show_set(self, report: RunReport, index: int) -> None:
        result = report.sets[index]
        self._show_signature(report.signature, result)
        self._findings.object = notes = findings(report, result)
        self._findings_card.visible = bool(notes)
        self._outputs_card.visible, self._node_cards.visible = True, result.checked
        self._rows = result.outputs_worst_first
        self.outputs.show(map(output_row, self._rows))
        self.nodes.display(report, index)

    def _show_signature(self, signature: Signature, result: SetCheck | None) -> None:
        shapes = {} if result is None else result.shapes
        self._signature.object = signature_table(signature, shapes)
        self.shapes.display(signature, shapes)
        self._form.suggest_dims({} if result is None else dict(result.sizes))
        self._model_cards.visible = True

    def _select_output(self, *_: object) -> None:
        if self.report is None or self.outputs.selected is None:
            self.explorer.clear()
            return
        output = self._rows[self.outputs.selected]
        declared = (one.dims for one in self.report.signature.outputs if one.name == output.name)
        names = [dim if isinstance(dim, str) else None for dim in next(declared, None) or ()]
        form = muted(f"{output.dtype} {format_dims(output.shape)}, on {self.report.provider}")
        reason = output.reason or (output.unexpected and f"Not as expected: {output.unexpected}")
        caption = html("{} {}<br>{}", code(output.name), form, reason or "")
        differs = bool(reason) and not output.counts.has_issues
        pair = Fetched(output.name, output.value, output.reference, axis_names=tuple(names))
        wanted = output.expected.value if output.expected else None
        self.explorer.display(
            pair, caption, error_first=differs, expected=wanted, from_expected=not output.reason
        )
