"""A tensor from onnxruntime, the reference's, or the error between them, as a heatmap."""

from __future__ import annotations

import panel as pn
from markupsafe import Markup

from nanscope.engine.reports.tensors import Fetched

from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import stack, toolbar
from ...widgets.pair import PairPart, explorer_for, show_part
from ...widgets.text import Text
from ...workspace.state import Workspace


class PairExplorer(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._pair: Fetched | None = None
        self._caption = Text()
        self.side = pn.widgets.RadioButtonGroup(options=[*map(str, PairPart)], margin=0)
        self.values = explorer_for(workspace, PairPart.VALUES)
        self.errors = explorer_for(workspace, PairPart.ERROR)
        self._frames = stack(self.values), stack(self.errors, visible=False)
        self._layout = stack(self._caption, toolbar(self.side), *self._frames)
        self._watch(self._draw, self.side)

    def display(self, pair: Fetched, caption: Markup, *, error_first: bool) -> None:
        self._pair, self._caption.object = pair, caption
        with self._quietly():
            self.side.value = str(PairPart.ERROR if error_first else PairPart.VALUES)
        self.side.visible = True
        self._draw()

    def clear(self) -> None:
        self._pair, self._caption.object = None, ""
        self.side.visible = False
        self._explorer(errors=False).clear()

    def _explorer(self, *, errors: bool) -> TensorExplorer:
        self._frames[0].visible, self._frames[1].visible = not errors, errors
        (self.values if errors else self.errors).clear()
        return self.errors if errors else self.values

    def _draw(self) -> None:
        if self._pair is not None:
            part = PairPart(self.side.value)
            show_part(self._explorer(errors=part is PairPart.ERROR), self._pair, part)
