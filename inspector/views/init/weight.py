"""The Init tab's schemes, laid over a real weight of the open model or checkpoint."""

from __future__ import annotations

from collections.abc import Mapping

import panel as pn
from markupsafe import Markup

from nanscope.engine.analysis.weights import (
    MeasuredWeight,
    Weight,
    first_to_show,
    list_weights,
    measure_weight,
)
from nanscope.engine.init.conventions import Convention
from nanscope.engine.init.schemes import Initialiser

from ...markup.elements import code, counts, facts, grid, html, muted, placeholder, swatch
from ...plots.weights import weights_plot
from ...widgets.component import Component
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.live_plot import LivePlot
from ...widgets.table import Table
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace

_LAYOUTS = {"out, in, k…": Convention.PYTORCH, "k…, in, out": Convention.KERAS}


class WeightCard(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._weights: list[Weight] = []
        self._measured: MeasuredWeight | None = None
        self._schemes: Mapping[str, Initialiser] = {}
        self._convention = Convention.PYTORCH
        self._task = Task(workspace)
        self.table = Table(["Weight", "Node", "Shape"], searchable=True, max_height=380)
        self.summary, self.growth = Text(), Text()
        self.stored_as = pn.widgets.RadioButtonGroup(options=_LAYOUTS)
        self._switch = toolbar(Text(muted("Stored as"), width=70), self.stored_as, visible=False)
        self._plot = LivePlot()
        self._layout = card(
            "A real weight beside these schemes",
            row(
                stack(self.table),
                stack(self._task, self.summary, self._switch, self._plot, self.growth),
            ),
        )
        self.table.param.watch(self._measure, "selected")
        self.stored_as.param.watch(self._redraw, "value")
        workspace.follow(Tab.INIT, self._list, "files", "arrays", "reopened")

    def offer(self, schemes: Mapping[str, Initialiser], convention: Convention) -> None:
        """Take new schemes to lay over the weight, each under its colour."""
        if convention is not self._convention:  # a new framework is a new guess at the layout
            self._convention = convention
            self.stored_as.value = convention if convention.outputs_first else Convention.KERAS
        if schemes != self._schemes:
            self._schemes = schemes
            self._redraw()

    def _list(self) -> None:
        workspace = self._workspace
        sources = (workspace.files, workspace.arrays, workspace.policy)
        self._clear()
        self._weights = []
        self.table.show([])
        self._task.start(lambda _: list_weights(*sources), self._show_list, label="Opening")

    def _show_list(self, weights: list[Weight]) -> None:
        self._weights = weights
        rows = ([w.name, w.use and w.use.node, "×".join(map(str, w.shape))] for w in weights)
        self.table.show(rows, selected=first_to_show(weights))
        if not weights:
            hint = "Open a model or a checkpoint that has a float tensor of two axes or more."
            self.summary.object = placeholder("No weights here", hint)

    def _measure(self, *_: object) -> None:
        if (index := self.table.selected) is None or index >= len(self._weights):
            return
        weight = self._weights[index]
        self._task.start(
            lambda request: measure_weight(weight, checkpoint=request.progress),
            self._draw,
            label="Reading",
            failed=self._clear,
        )

    def _clear(self) -> None:
        self._measured = None
        self.summary.object = self.growth.object = ""
        self._switch.visible = False
        self._plot.draw(None)

    def _redraw(self, *_: object) -> None:
        if self._measured:
            self._draw(self._measured)

    def _draw(self, measured: MeasuredWeight) -> None:
        self._measured = measured
        self._switch.visible = measured.weight.use is None
        convention, found = self.stored_as.value, measured.statistics
        laws = {c: measured.law(scheme, convention) for c, scheme in self._schemes.items()}
        self.summary.object = _summary(measured, convention)
        curves = {colour: law.distribution for colour, law in laws.items()}
        self._plot.draw(weights_plot(found, curves, height=200) if found else None)
        self.growth.object = grid(
            ["Scheme", "Would draw", "Its deviation", "Real deviation ÷ its"],
            (
                [
                    swatch(colour, self._schemes[colour].label),
                    str(law.distribution),
                    law.distribution.std,
                    measured.growth(law),
                ]
                for colour, law in laws.items()
            ),
        )


def _summary(measured: MeasuredWeight, convention: Convention) -> Markup:
    weight, use, found = measured.weight, measured.weight.use, measured.statistics
    fans = measured.fans(convention)
    source = (
        html("{} {}", use.op_type, code(use.node))
        if use
        else "the shape, which does not tell its layout: choose it below"
    )
    return html(
        "<p>{} {} {}</p>{}",
        code(weight.name),
        muted(f"in {weight.file.name}" if weight.file else ""),
        counts(measured.counts),
        facts(
            {
                **({"Mean": found.mean, "Deviation": found.std} if found else {}),
                "Fan in": fans.fan_in,
                "Fan out": fans.fan_out,
                "Fans read from": source,
            }
        ),
    )
