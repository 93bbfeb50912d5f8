"""One array in a notebook: its verdict and its heatmap, with the rest a click away."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import panel as pn
from panel.viewable import Viewable

from ...markup.elements import Tone, notice
from ...present.scan import describe, problems
from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.header import ThemeButton
from ...widgets.layout import stack, styled, toolbar
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Workspace
from .scanned import Scanned


class Glance(Component):
    """The view of a workspace's only array. `whole` makes what replaces it on request."""

    def __init__(self, workspace: Workspace, whole: Callable[[], Viewable]) -> None:
        self._workspace, self._whole = workspace, whole
        self._task, self._banner, self._about = Task(workspace), Text(), Text()
        self.explorer = TensorExplorer(workspace, compact=True, bare=True, height=260)
        self.more = pn.widgets.Button(label="Show more", on_click=self._expand)
        line = toolbar(self._about, self.more, ThemeButton(), css_classes=["ns-small"])
        look = {"padding": "6px", "gap": "4px"}
        self._layout = stack(styled(self._banner, self.explorer, line, styles=look))

    def start(self) -> None:
        work = partial(Scanned.of_arrays, self._workspace.arrays)
        self._task.start(work, self._draw, label="Scanning", failed=self._fail)

    def _draw(self, scanned: Scanned) -> None:
        self._banner.object = scanned.banner + problems(scanned.report)
        if scanned.tensors:
            self._about.object = describe(scanned.tensors[0])
            self.explorer.load(lambda _: scanned.load(scanned.tensors[0]))

    def _fail(self) -> None:
        self._banner.object = notice(self._task.error, Tone.BAD)

    def _expand(self, _: object) -> None:
        self.explorer.clear()  # and with it its copy of the array
        self._layout.objects = [self._whole()]
