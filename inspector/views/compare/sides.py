"""Choosing what the Compare tab compares."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import panel as pn
from markupsafe import Markup

from nanscope.assets.examples import is_example
from nanscope.engine.errors import UsageError
from nanscope.engine.files.reading import is_onnx_model
from nanscope.engine.models.job import ModelSource

from ...markup.elements import code, html, muted
from ...widgets.component import Component
from ...widgets.layout import toolbar
from ...widgets.picker import FilePicker
from ...widgets.text import Text
from ...workspace.state import Workspace, source_name

_CAPTIONS = ("A, the reference:", "B:")


class Sides(Component):
    """The pickers of A and B: the workspace's two tensor files, or else its two models."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._labels = Text(), Text()
        columns = [
            pn.Column(
                label,
                FilePicker(
                    workspace,
                    partial(self.choose, side),
                    placeholder=f"Path to {letter}",
                    field=(letter, "compared"),
                    width=340,
                ),
                width=340,
            )
            for side, (letter, label) in enumerate(zip("AB", self._labels, strict=True))
        ]
        self._swap = pn.widgets.Button(label="⇄ Swap", on_click=lambda _: self.swap())
        self._layout = toolbar(columns[0], self._swap, columns[1], sizing_mode=None)
        workspace.param.watch(self._show, ["job", "other", "compared", "swapped"])
        self._show()

    def swap(self) -> None:
        self._workspace.swapped = not self._workspace.swapped

    def choose(self, side: int, paths: list[Path]) -> None:
        """Open a file as A (0) or B (1), or two files as both."""
        workspace = self._workspace
        models = [path for path in paths if is_onnx_model(path, policy=workspace.policy)]
        paths = models or paths  # what comes with a model is its external data
        if len(paths) > 2:
            raise UsageError("choose one file for each side")
        a, b, of_models = workspace.pair
        chosen = [a, b]
        is_other_kind = bool(models) != of_models
        if side == 1 and len(paths) == 1 and is_other_kind:
            raise UsageError("compare two models, or two tensor files: open A first")
        if len(paths) == 2:
            chosen = list(paths)
        elif side == 0 and (is_other_kind or is_example(b)):
            chosen = [paths[0], None]
        else:
            chosen[side] = paths[0]
        self._open(chosen[0] or paths[0], chosen[1], of_models=bool(models))

    def _open(self, a: ModelSource, b: ModelSource | None, *, of_models: bool) -> None:
        workspace = self._workspace
        files = tuple(side for side in (a, b) if isinstance(side, Path))
        changes: dict[str, object] = {"files": files, "compared": files, "arrays": {}}
        if of_models:
            changes |= {**workspace.job_for(a), "other": b}
        workspace.param.update(**changes)

    def _show(self, *_: object) -> None:
        a, b, _of_models = self._workspace.pair
        for label, caption, side in zip(self._labels, _CAPTIONS, (a, b), strict=True):
            label.object = html('<span class="ns-label">{}</span> {}', caption, side_name(side))
        self._swap.disabled = a is None or b is None


def side_name(side: ModelSource | None) -> Markup:
    return muted("nothing yet") if side is None else code(source_name(side))
