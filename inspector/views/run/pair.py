"""A tensor from onnxruntime, the reference's, or the error between them, as a heatmap."""

from __future__ import annotations

from dataclasses import replace

import panel as pn
from markupsafe import Markup

from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.tensors.dtypes import Array

from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import stack, toolbar
from ...widgets.pair import PairPart, explorer_for, show_part
from ...widgets.text import Text
from ...workspace.state import Workspace

_FROM_EXPECTED = "Error from expected"


class PairExplorer(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._parts: dict[str, tuple[Fetched, PairPart]] = {}
        self._caption = Text()
        self.side = pn.widgets.RadioButtonGroup(options=[*map(str, PairPart)], margin=0)
        self.values = explorer_for(workspace, PairPart.VALUES)
        self.errors = explorer_for(workspace, PairPart.ERROR)
        self._frames = stack(self.values), stack(self.errors, visible=False)
        self._layout = stack(self._caption, toolbar(self.side), *self._frames)
        self._watch(self._draw, self.side)

    def display(
        self,
        pair: Fetched,
        caption: Markup,
        *,
        error_first: bool,
        expected: Array | None = None,
        from_expected: bool = False,
    ) -> None:
        """With `from_expected`, the error that comes first is that from `expected`, if given."""
        self._parts = {str(part): (pair, part) for part in PairPart}
        error = str(PairPart.ERROR)
        if expected is not None:
            other = replace(pair, reference=expected)
            self._parts["Expected"] = other, PairPart.REFERENCE
            self._parts[_FROM_EXPECTED] = other, PairPart.ERROR
            error = _FROM_EXPECTED if from_expected else error
        self._caption.object = caption
        with self._quietly():
            first = error if error_first else str(PairPart.VALUES)
            self.side.param.update(options=list(self._parts), value=first)
        self.side.visible = True
        self._draw()

    def clear(self) -> None:
        self._parts, self._caption.object = {}, ""
        self.side.visible = False
        self._explorer(errors=False).clear()

    def _explorer(self, *, errors: bool) -> TensorExplorer:
        self._frames[0].visible, self._frames[1].visible = not errors, errors
        (self.values if errors else self.errors).clear()
        return self.errors if errors else self.values

    def _draw(self) -> None:
        if self._parts:
            pair, part = self._parts[self.side.value]
            show_part(self._explorer(errors=part is PairPart.ERROR), pair, part)
