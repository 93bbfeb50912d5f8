"""The field for the outputs that the user expects of a model."""

from __future__ import annotations

from pathlib import Path

import panel as pn
from markupsafe import Markup

from ...markup.elements import code, html, join, muted
from ...widgets.component import Component
from ...widgets.layout import toolbar
from ...widgets.picker import FilePicker
from ...widgets.text import Text
from ...workspace.state import Workspace

_LABEL = "Expected outputs"


class ExpectedOutputs(Component):
    """Shows and edits the workspace's `expect`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._label = Text()
        picker = FilePicker(
            workspace,
            self.use,
            placeholder="Path to expected outputs",
            takes_patterns=True,
            field=(_LABEL, "expect"),
            width=350,
        )
        self.forget = pn.widgets.Button(label="Forget them", on_click=lambda _: self.use(None))
        self._layout = toolbar(pn.Column(self._label, picker, width=350), self.forget)
        workspace.param.watch(self._show, ["expect", "job", "report"])
        self._show()

    def use(self, paths: list[Path] | None) -> None:
        with self._workspace.mending(_LABEL):
            self._workspace.expect = paths

    def _show(self, *_: object) -> None:
        expect = self._workspace.expect
        self._label.object = html(
            '<span class="ns-label">Expected outputs:</span> {}', named(expect)
        )
        self.forget.visible = expect is not None


def named(expect: object) -> Markup:
    items = expect if isinstance(expect, list) else [expect]
    names = [code(Path(item).name) for item in items if isinstance(item, str | Path)]
    return join(names, ", ") if names else muted("none" if expect is None else "arrays")
