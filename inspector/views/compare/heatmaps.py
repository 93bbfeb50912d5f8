"""Heatmaps of one tensor in A, in B and of their difference, with linked zoom."""

from __future__ import annotations

from itertools import combinations

from panel.viewable import Viewable, Viewer

from nanscope.engine.analysis.diff.results import Pictures, TensorDiff
from nanscope.engine.models.job import Job, ModelSource
from nanscope.engine.tensors.dtypes import Array
from nanscope.plots.theme import ERROR_SCALE, FINITE
from nanscope.present.markup import code, html, muted, placeholder
from nanscope.widgets.explorer import TensorExplorer
from nanscope.widgets.layout import card, row, stack
from nanscope.widgets.task import Task
from nanscope.widgets.text import Text
from nanscope.workspace.state import Workspace

_TENSOR_PAIR = "nanscope.engine.analysis.diff.probe:tensor_pair"
_PANES = {"A": FINITE, "B": FINITE, "|B − A|": ERROR_SCALE}


class Heatmaps(Viewer):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.explorers = [
            TensorExplorer(workspace, compact=True, height=260, palette=palette)
            for palette in _PANES.values()
        ]
        for one, other in combinations(self.explorers, 2):
            one.link(other)
        self.task, self._caption = Task(workspace), Text()
        self._panes = row(*map(card, _PANES, self.explorers), visible=False)
        self._layout = stack(self._caption, self.task, self._panes)

    def compute(self, tensor: TensorDiff, job: Job, other: ModelSource, set_index: int) -> None:
        self._introduce(tensor)
        self.task.start(
            lambda request: request.call(_TENSOR_PAIR, job, other, tensor.name, set_index),
            self._draw,
            label="Fetching the tensor",
            failed=self._hide,
        )

    def show_stored(self, tensor: TensorDiff, pictures: Pictures | None) -> None:
        """For a report that came without its models."""
        self._introduce(tensor)
        if pictures is None or pictures.name != tensor.name:
            self._hide()
            self._caption.object = placeholder(
                "This report holds no picture of that tensor", "Open A and B above to see any."
            )
            return
        stored = (pictures.a, pictures.b, pictures.difference)
        for explorer, picture in zip(self.explorers, stored, strict=True):
            explorer.show_picture(picture)

    def clear(self) -> None:
        self.task.reset()
        self._caption.object = ""
        self._hide()
        for explorer in self.explorers:
            explorer.clear()

    def __panel__(self) -> Viewable:
        return self._layout

    def _hide(self) -> None:
        self._panes.visible = False

    def _introduce(self, tensor: TensorDiff) -> None:
        self.clear()
        self._panes.visible = True
        form = f"{list(tensor.shape)}, {tensor.dtype_a} in A and {tensor.dtype_b} in B"
        self._caption.object = html("{} {} · {}", code(tensor.name), muted(form), tensor.summary)

    def _draw(self, arrays: tuple[Array, Array, Array | None]) -> None:
        for explorer, array in zip(self.explorers, arrays, strict=True):
            if array is None:
                explorer.clear("The shapes differ", "A and B cannot be laid over one another.")
            else:
                explorer.show(array)
