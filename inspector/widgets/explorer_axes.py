"""The controls that choose a tensor's two axes, and pool or step each of the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import panel as pn
from panel.viewable import Viewable

from nanscope.engine.tensors.picture import Picture
from nanscope.engine.tensors.view import View
from nanscope.engine.wording import printable

from ..markup.elements import html
from ..plots.labels import axis_label
from .layout import toolbar
from .text import Text


class _OtherAxis:
    """A slider, and a box that pools the axis instead."""

    def __init__(self, on_change: Callable[[int, int | None], None]) -> None:
        self._axis = 0
        self._name = Text()
        centred = {"margin": (0, 0, 0, 8), "align": "center"}
        self.slider = pn.widgets.IntSlider(show_value=False, tooltips=False, width=110, **centred)
        self.pooled = pn.widgets.Checkbox(label="pool", **centred)
        controls = pn.Row(self.slider, self.pooled, height=30, margin=0, styles={"gap": "6px"})
        self.layout = pn.Column(self._name, controls, width=185, margin=0)
        self.slider.param.watch(lambda event: on_change(self._axis, event.new), "value")
        self.pooled.param.watch(
            lambda event: on_change(self._axis, None if event.new else self.slider.value), "value"
        )

    def show(self, axis: int, picture: Picture) -> None:
        self._axis = axis
        size, index = picture.shape[axis], dict(picture.view.fixed).get(axis)
        state = f"all {size:,}" if index is None else f"at {index}"
        name = axis_label(axis, picture.axis_names)
        self._name.object = html('<span class="ns-label">{}: {}</span>', name, state)
        position = min(self.slider.value or 0, size - 1) if index is None else index
        self.slider.param.update(end=size - 1, value=position)
        self.pooled.value = index is None


class AxisControls:
    """Shows a picture's view, and asks for another when the user changes a control."""

    def __init__(self, on_change: Callable[[View], None]) -> None:
        self._on_change = on_change
        self._view = View(None, None)
        self._showing = False
        self.rows, self.columns = (
            pn.widgets.Select(label=label, width=160, margin=0) for label in ("Rows", "Columns")
        )
        self.rows.param.watch(partial(self._choose, "row_axis", "column_axis"), "value")
        self.columns.param.watch(partial(self._choose, "column_axis", "row_axis"), "value")
        self.others: list[_OtherAxis] = []
        self._layout = toolbar(self.rows, self.columns, visible=False)

    def show(self, picture: Picture) -> None:
        shape, view = picture.shape, picture.view
        options = {
            printable(f"{axis_label(axis, picture.axis_names)} ({size:,})"): axis
            for axis, size in enumerate(shape)
        }
        others = [axis for axis in view.other_axes(len(shape)) if shape[axis] > 1]
        self._view, self._showing = view, True
        try:
            if len(shape) >= 2:
                self.rows.param.update(options=options, value=view.row_axis)
                self.columns.param.update(options=options, value=view.column_axis)
            while len(self.others) < len(others):
                self.others.append(_OtherAxis(self._step))
                self._layout.append(self.others[-1].layout)
            for place, control in enumerate(self.others):
                control.layout.visible = place < len(others)
                if place < len(others):
                    control.show(others[place], picture)
        finally:
            self._showing = False
        self._layout.visible = len(shape) >= 2

    def hide(self) -> None:
        self._layout.visible = False

    def __panel__(self) -> Viewable:
        return self._layout

    def _choose(self, chosen: str, other: str, event: Any) -> None:
        axes = {chosen: event.new, other: getattr(self._view, other)}
        if axes[other] == event.new:  # taking the other's axis swaps the two
            axes[other] = getattr(self._view, chosen)
        fixed = tuple(pair for pair in self._view.fixed if pair[0] not in axes.values())
        self._ask(View(axes["row_axis"], axes["column_axis"], fixed))

    def _step(self, axis: int, index: int | None) -> None:
        fixed = {**dict(self._view.fixed), axis: index}
        kept = tuple(sorted((a, i) for a, i in fixed.items() if i is not None))
        self._ask(replace(self._view, fixed=kept))

    def _ask(self, view: View) -> None:
        if not self._showing:
            self._view = view
            self._on_change(view)
