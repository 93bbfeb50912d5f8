"""A tensor from onnxruntime, the reference's, or the error between them, as a heatmap."""

from __future__ import annotations

from enum import StrEnum

import panel as pn
from markupsafe import Markup

from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.tensors.comparison import absolute_error
from nanscope.engine.tensors.dtypes import is_numeric

from ...plots.theme import ERROR_SCALE
from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import stack, toolbar
from ...widgets.text import Text
from ...workspace.state import Workspace


class Side(StrEnum):
    VALUES = "Values"
    REFERENCE = "Reference"
    ERROR = "Error"


class PairExplorer(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._pair: Fetched | None = None
        self._caption = Text()
        self.side = pn.widgets.RadioButtonGroup(options=[str(side) for side in Side], margin=0)
        self.values = TensorExplorer(workspace, compact=True, height=260)
        self.errors = TensorExplorer(workspace, compact=True, height=260, palette=ERROR_SCALE)
        self._frames = stack(self.values), stack(self.errors, visible=False)
        self._layout = stack(self._caption, toolbar(self.side), *self._frames)
        self.side.param.watch(self._draw, "value")

    def display(self, pair: Fetched, caption: Markup, side: Side) -> None:
        self._pair = pair
        self._caption.object = caption
        self.side.visible = True
        if self.side.value == side:
            self._draw()
        self.side.value = str(side)

    def clear(self, title: str = "", hint: str = "") -> None:
        self._pair = None
        self._caption.object = ""
        self.side.visible = False
        self._explorer(errors=False).clear(title, hint)

    def _explorer(self, *, errors: bool) -> TensorExplorer:
        self._frames[0].visible, self._frames[1].visible = not errors, errors
        (self.values if errors else self.errors).clear()
        return self.errors if errors else self.values

    def _draw(self, *_: object) -> None:
        if self._pair is None:
            return
        value, reference, names = self._pair.value, self._pair.reference, self._pair.axis_names
        side = Side(self.side.value)
        explorer = self._explorer(errors=side is Side.ERROR)
        needed = {Side.VALUES: [value], Side.REFERENCE: [reference]}.get(side, [value, reference])
        arrays = [array for array in needed if array is not None]
        if len(arrays) < len(needed):
            explorer.clear("Nothing to show", "Only one of the two executors gave this tensor.")
        elif not all(is_numeric(array.dtype) for array in arrays):
            explorer.clear("This tensor holds strings", str(arrays[0].ravel()[:8].tolist())[:300])
        elif side is Side.ERROR:
            explorer.load(lambda _: (absolute_error(value, reference), names))
        else:
            fits = len(names) == arrays[0].ndim
            explorer.show(arrays[0], axis_names=names if fits else ())
