"""The chosen step of a trace: the nodes around it, and the heatmaps of its tensors."""

from __future__ import annotations

from collections.abc import Callable

import panel as pn
import param
from panel.custom import JSComponent

from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.wording import printable

from ...markup.elements import code, html, muted
from ...markup.resources import script
from ...plots.neighbourhood import neighbourhood
from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import card, row, stack
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Workspace


class GraphDrawing(JSComponent):
    """An SVG of nodes, which sends the position of the one that is clicked."""

    drawing = param.String(doc="Markup, in which every name is escaped already.")

    _esm = script("graph")


class _TensorCard(Component):
    """The heatmap of one of a node's inputs, or of one of its outputs, with a menu of them."""

    def __init__(self, workspace: Workspace, title: str) -> None:
        self.explorer = TensorExplorer(workspace, compact=True, height=260)
        self._tensors: list[Fetched] = []
        self._name = Text()
        self.choice = pn.widgets.Select(sizing_mode="stretch_width", margin=0, visible=False)
        self._watch(self._show, self.choice)
        self._layout = card(title, self._name, self.choice, self.explorer)

    def display(self, tensors: list[Fetched]) -> None:
        self._tensors, several = tensors, len(tensors) > 1
        options = {printable(f"{i + 1}. {one.name}"): i for i, one in enumerate(tensors)}
        with self._quietly():
            self.choice.param.update(options=options, value=0 if tensors else None, visible=several)
        self._name.object = code(tensors[0].name) if len(tensors) == 1 else ""
        self._layout.visible = bool(tensors)
        self._show()

    def _show(self) -> None:
        if self._tensors:
            tensor = self._tensors[self.choice.value]
            self.explorer.show(tensor.value, axis_names=tensor.axis_names)
        else:
            self.explorer.clear()


class ChosenNode(Component):
    """A step's heatmaps. Its `drawing` stands apart from them, for the tab to place."""

    def __init__(self, workspace: Workspace, on_choose: Callable[[int], None]) -> None:
        self._task, self._caption = Task(workspace), Text()
        self._graph = GraphDrawing(sizing_mode="stretch_width", margin=0)
        self._graph.on_msg(lambda event: on_choose(event.data))
        self.input, self.output = _TensorCard(workspace, "Input"), _TensorCard(workspace, "Output")
        self.drawing = card("Around the chosen node", self._caption, self._graph)
        self._layout = stack(self._task, row(self.input, self.output))

    def display(self, report: TraceReport, set_index: int, position: int) -> None:
        trace = report.sets[set_index]
        record = trace.timeline[position]
        iteration = "" if record.iteration is None else f", iteration {record.iteration}"
        about = f"{record.op_type or record.address.kind}{iteration}"
        self._caption.object = html("{} {}", code(record.address.label), muted(about))
        self._graph.drawing = str(neighbourhood(trace.timeline, position))
        for side in (self.input, self.output):
            side.explorer.clear()
        self._task.fetch(report, record.address, set_index, self._show)

    def clear(self) -> None:
        self._task.reset()
        self._show([])

    def _show(self, tensors: list[Fetched]) -> None:
        self.input.display([tensor for tensor in tensors if tensor.is_input])
        self.output.display([tensor for tensor in tensors if not tensor.is_input])
