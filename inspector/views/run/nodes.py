"""The error of each node, and the heatmap of the chosen one."""

from __future__ import annotations

from functools import partial

from nanscope.engine.analysis.run.report import RunReport
from nanscope.engine.analysis.run.results import NodeCheck
from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.wording import figure

from ...markup.elements import code, html, muted, placeholder
from ...plots.errors import node_errors
from ...present.run import NODE_COLUMNS, node_row, nodes_worst_first
from ...widgets.component import Component
from ...widgets.layout import card, row, stack
from ...widgets.point_plot import PointPlot
from ...widgets.table import Table
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Workspace
from .pair import PairExplorer


class NodeErrors(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._report: RunReport | None = None
        self._set_index = 0
        self._rows: list[NodeCheck] = []
        self._task, self._hint, self._plot = Task(workspace), Text(), PointPlot(workspace)
        self.table = Table(NODE_COLUMNS, searchable=True, max_height=360)
        self.explorer = PairExplorer(workspace)
        self._details = row(
            card("Nodes, worst first", self.table, width=680),
            card("Chosen node", self._task, self.explorer),
        )
        self._layout = stack(card("Error by node", self._hint, self._plot), self._details)
        self.table.param.watch(self._select, "selected")

    def display(self, report: RunReport, set_index: int) -> None:
        result = report.sets[set_index]
        self._report, self._set_index, self._rows = report, set_index, nodes_worst_first(result)
        self._details.visible = bool(self._rows)
        chart = node_errors(result.nodes) if result.nodes else None
        self._plot.draw(chart, lambda order: self._go_to(result.nodes[order]))
        if self._rows:
            self._hint.object = muted("Both executors were given the same inputs at each node.")
        else:
            hint = "Tick “Every node” to compare the executors at each node."
            self._hint.object = placeholder("Only the outputs were checked", hint)
        self.table.show(map(node_row, self._rows))

    def clear(self) -> None:
        self._report, self._rows = None, []
        self.table.show([])

    def _go_to(self, node: NodeCheck) -> None:
        if node in self._rows:
            self.table.selected = self._rows.index(node)

    def _select(self, *_: object) -> None:
        self.explorer.clear()
        report, set_index = self._report, self._set_index
        if report is None or self.table.selected is None:
            self._task.reset()
            return
        node = self._rows[self.table.selected]
        self._task.fetch(report, node.address, set_index, partial(self._draw, node))

    def _draw(self, node: NodeCheck, outputs: list[Fetched]) -> None:
        note = node.reason or f"relative error {figure(node.relative_error, 2)}"
        caption = html("{} {}<br>{}", code(node.address.label), muted(node.op_type), note)
        has_error = bool(node.reason or node.max_abs_error)
        self.explorer.display(outputs[0], caption, error_first=has_error)
