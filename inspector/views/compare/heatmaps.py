"""Heatmaps of one tensor in A, in B and of their difference, with linked zoom."""

from __future__ import annotations

from functools import partial
from itertools import combinations

from nanscope.engine.analysis.diff.report import DiffReport
from nanscope.engine.analysis.diff.results import Pictures
from nanscope.engine.analysis.pairing.tensor_diff import TensorDiff
from nanscope.engine.reports.tensors import Fetched

from ...markup.elements import code, html, muted
from ...widgets.component import Component
from ...widgets.layout import card, row, stack
from ...widgets.pair import PairPart, explorer_for, show_part
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Workspace

_PANES = {"A": PairPart.REFERENCE, "B": PairPart.VALUES, "|B − A|": PairPart.ERROR}


class Heatmaps(Component):
    def __init__(self, workspace: Workspace) -> None:
        self.explorers = [explorer_for(workspace, part) for part in _PANES.values()]
        for one, other in combinations(self.explorers, 2):
            one.link(other)
        self.task, self._caption = Task(workspace), Text()
        self._panes = row(*map(card, _PANES, self.explorers), visible=False)
        self._layout = stack(self._caption, self.task, self._panes)

    def display(self, report: DiffReport, tensor: TensorDiff, set_index: int) -> None:
        self.clear()
        self._panes.visible = True
        form = f"{list(tensor.shape)}, {tensor.dtype_a} in A and {tensor.dtype_b} in B"
        name = code(tensor.address.label)
        self._caption.object = html("{} {} · {}", name, muted(form), tensor.summary)
        stored = partial(self._show_stored, tensor, report.sets[set_index].pictures)
        self.task.fetch(report, tensor.address, set_index, self._draw, failed=stored)

    def clear(self) -> None:
        self.task.reset()
        self._caption.object = ""
        self._panes.visible = False
        for explorer in self.explorers:
            explorer.clear()

    def _show_stored(self, tensor: TensorDiff, pictures: Pictures | None) -> None:
        """Show the report's picture of its worst tensor, which outlives the files."""
        if pictures is None or pictures.name != tensor.name:
            self._panes.visible = False
            return
        stored = (pictures.a, pictures.b, pictures.difference)
        for explorer, picture in zip(self.explorers, stored, strict=True):
            explorer.show_picture(picture)

    def _draw(self, fetched: list[Fetched]) -> None:
        for explorer, part in zip(self.explorers, _PANES.values(), strict=True):
            show_part(explorer, fetched[0], part)
