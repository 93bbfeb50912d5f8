"""The field for the outputs that the user expects of a model."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import panel as pn

from ...markup.elements import code, html, join, muted
from ...widgets.component import Component
from ...widgets.layout import toolbar
from ...widgets.picker import FilePicker
from ...widgets.text import Text
from ...workspace.state import Workspace


class ExpectedOutputs(Component):
    """Holds the `expect` of a run. It is forgotten when another model is opened."""

    def __init__(self, workspace: Workspace, on_change: Callable[[], None]) -> None:
        self.value: object = None
        self._workspace, self._on_change = workspace, on_change
        self._model = workspace.job.model
        self._label = Text()
        picker = FilePicker(workspace, self.use, placeholder="Path to expected outputs", width=350)
        self.forget = pn.widgets.Button(label="Forget them", on_click=lambda _: self.use(None))
        self._layout = toolbar(pn.Column(self._label, picker, width=350), self.forget)
        self.show(None)

    def use(self, paths: list[Path] | None) -> None:
        self.show(paths)
        self._on_change()

    def follow_model(self) -> None:
        if self._workspace.job.model is not self._model:
            self.show(None)

    def show(self, value: object) -> None:
        self.value, self._model = value, self._workspace.job.model
        items = value if isinstance(value, list) else [value]
        names = [code(item.name) for item in items if isinstance(item, Path)]
        listed = join(names, ", ") if names else muted("none" if value is None else "arrays")
        self._label.object = html('<span class="ns-label">Expected outputs:</span> {}', listed)
        self.forget.visible = value is not None
