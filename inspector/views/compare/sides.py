"""Choosing what the Compare tab compares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import panel as pn

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32, is_example
from nanscope.engine.errors import UsageError
from nanscope.engine.files.reading import is_onnx_model
from nanscope.engine.models.job import Job, ModelSource

from ...markup.elements import code, html, muted
from ...widgets.component import Component
from ...widgets.layout import toolbar
from ...widgets.picker import FilePicker
from ...widgets.text import Text
from ...workspace.state import Workspace, source_name

_CAPTIONS = ("A, the reference:", "B:")


class Sides(Component):
    """The pickers of A and B: the workspace's two tensor files, or else its two models."""

    def __init__(self, workspace: Workspace, on_swap: Callable[[], None]) -> None:
        self._workspace = workspace
        self._on_swap = on_swap
        self._swapped: tuple[object, ...] | None = None  # the pair that the user swapped
        self._labels = Text(), Text()
        columns = [
            pn.Column(
                label,
                FilePicker(
                    workspace,
                    partial(self.choose, side),
                    placeholder=f"Path to {letter}",
                    width=340,
                ),
                width=340,
            )
            for side, (letter, label) in enumerate(zip("AB", self._labels, strict=True))
        ]
        self._swap = pn.widgets.Button(label="⇄ Swap", on_click=lambda _: self.swap())
        self._layout = toolbar(columns[0], self._swap, columns[1], sizing_mode=None)

    @property
    def of_models(self) -> bool:
        files, policy = self._workspace.files, self._workspace.policy
        return not files or any(is_onnx_model(path, policy=policy) for path in files)

    def current(self) -> tuple[Job, ModelSource] | None:
        """The arguments of `diff`, once there are two sides. It also names them on the page."""
        a, b = self._in_order()
        for label, caption, side in zip(self._labels, _CAPTIONS, (a, b), strict=True):
            shown = muted("nothing yet") if side is None else code(source_name(side))
            label.object = html('<span class="ns-label">{}</span> {}', caption, shown)
        self._swap.disabled = a is None or b is None
        if a is None or b is None:
            return None
        policy = self._workspace.policy
        job = self._workspace.job if self.of_models else Job(a)
        return replace(job, model=a, policy=policy), b

    def keep_order(self) -> None:
        """Take the workspace's model as A, as a report that was handed in has it."""
        if self._reversed():
            self._swapped = None if self._swapped == self._opened() else self._opened()

    def swap(self) -> None:
        self._swapped = None if self._swapped == self._opened() else self._opened()
        self._on_swap()

    def choose(self, side: int, paths: list[Path]) -> None:
        """Open a file as A (0) or B (1), or two files as both."""
        workspace = self._workspace
        models = [path for path in paths if is_onnx_model(path, policy=workspace.policy)]
        paths = models or paths  # what comes with a model is its external data
        if len(paths) > 2:
            raise UsageError("choose one file for each side")
        chosen = list(self._in_order())
        is_other_kind = bool(models) != self.of_models
        if side == 1 and len(paths) == 1 and is_other_kind:
            raise UsageError("compare two models, or two tensor files: open A first")
        if len(paths) == 2:
            chosen = list(paths)
        elif side == 0 and (is_other_kind or is_example(chosen[1])):
            chosen = [paths[0], None]
        else:
            chosen[side] = paths[0]
        self._swapped = None
        self._open(chosen[0] or paths[0], chosen[1], of_models=bool(models))

    def _open(self, a: ModelSource, b: ModelSource | None, *, of_models: bool) -> None:
        workspace = self._workspace
        files = tuple(side for side in (a, b) if isinstance(side, Path))
        changes: dict[str, object] = {"files": files, "arrays": {}}
        if of_models:
            job = workspace.job
            if is_example(job.model) and not is_example(a):  # its inputs would not fit
                job = Job(a)
            changes |= {"job": replace(job, model=a, policy=workspace.policy), "other": b}
        workspace.param.update(**changes)

    def _opened(self) -> tuple[ModelSource | None, ...]:
        if self.of_models:
            return self._workspace.job.model, self._workspace.other
        return (*self._workspace.files, None)[:2]

    def _in_order(self) -> tuple[ModelSource | None, ...]:
        return self._opened()[:: -1 if self._reversed() else 1]

    def _reversed(self) -> bool:
        opened = self._opened()
        # The other tabs show the float16 example, but its float32 twin is the reference.
        are_twins = opened == (TRANSFORMER_FP16.path, TRANSFORMER_FP32.path)
        return are_twins != (self._swapped == opened)
