"""The controls that choose a tensor's two axes, and pool or step each of the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import panel as pn

from nanscope.engine.tensors.picture import Picture
from nanscope.engine.tensors.view import View
from nanscope.engine.wording import printable

from ..markup.elements import html
from ..plots.labels import axis_label
from .component import Component
from .layout import toolbar
from .text import Text


class _OtherAxis(Component):
    """A slider, and a box that pools the axis instead."""

    def __init__(self, on_change: Callable[[int, int | None], None]) -> None:
        self._axis = 0
        self._name = Text()
        centred = {"margin": (0, 0, 0, 8), "align": "center"}
        self.slider = pn.widgets.IntSlider(show_value=False, tooltips=False, width=110, **centred)
        self.pooled = pn.widgets.Checkbox(label="pool", **centred)
        controls = pn.Row(self.slider, self.pooled, height=30, margin=0, styles={"gap": "6px"})
        self._layout = pn.Column(self._name, controls, width=185, margin=0)
        self._watch(lambda: on_change(self._axis, self.slider.value), self.slider)
        self._watch(
            lambda: on_change(self._axis, None if self.pooled.value else self.slider.value),
            self.pooled,
        )

    def show(self, axis: int | None, picture: Picture) -> None:
        self._layout.visible = axis is not None
        if axis is None:
            return
        self._axis = axis
        size, index = picture.shape[axis], dict(picture.view.fixed).get(axis)
        state = f"all {size:,}" if index is None else f"at {index}"
        name = axis_label(axis, picture.axis_names)
        self._name.object = html('<span class="ns-label">{}: {}</span>', name, state)
        position = min(self.slider.value or 0, size - 1) if index is None else index
        with self._quietly():
            self.slider.param.update(end=size - 1, value=position)
            self.pooled.value = index is None


class AxisControls(Component):
    """The controls that show a picture's view, and ask for another when the user changes one."""

    def __init__(self, on_change: Callable[[View], None]) -> None:
        self._on_change = on_change
        self._view = View(None, None)
        self.rows, self.columns = (
            pn.widgets.Select(label=label, width=160, margin=0) for label in ("Rows", "Columns")
        )
        self._watch(partial(self._choose, self.rows, "row_axis", "column_axis"), self.rows)
        self._watch(partial(self._choose, self.columns, "column_axis", "row_axis"), self.columns)
        self.others: list[_OtherAxis] = []
        self._layout = toolbar(self.rows, self.columns, visible=False, css_classes=["ns-small"])

    def show(self, picture: Picture) -> None:
        shape, view = picture.shape, picture.view
        options = {
            printable(f"{axis_label(axis, picture.axis_names)} ({size:,})"): axis
            for axis, size in enumerate(shape)
        }
        others = [axis for axis in view.other_axes(len(shape)) if shape[axis] > 1]
        self._view = view
        if len(shape) >= 2:
            with self._quietly():
                self.rows.param.update(options=options, value=view.row_axis)
                self.columns.param.update(options=options, value=view.column_axis)
        while len(self.others) < len(others):
            self.others.append(_OtherAxis(self._step))
            self._layout.append(self.others[-1])
        for control, axis in zip_longest(self.others, others):
            control.show(axis, picture)
        self._layout.visible = len(shape) >= 2

    def hide(self) -> None:
        self._layout.visible = False

    def _choose(self, menu: pn.widgets.Select, chosen: str, other: str) -> None:
        axes = {chosen: menu.value, other: getattr(self._view, other)}
        if axes[other] == menu.value:  # taking the other's axis swaps the two
            axes[other] = getattr(self._view, chosen)
        fixed = tuple(pair for pair in self._view.fixed if pair[0] not in axes.values())
        self._ask(View(axes["row_axis"], axes["column_axis"], fixed))

    def _step(self, axis: int, index: int | None) -> None:
        fixed = {**dict(self._view.fixed), axis: index}
        kept = tuple(sorted((a, i) for a, i in fixed.items() if i is not None))
        self._ask(replace(self._view, fixed=kept))

    def _ask(self, view: View) -> None:
        self._view = view
        self._on_change(view)
