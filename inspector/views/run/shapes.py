"""The shapes that a user expects of a model, held against its own, axis by axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import panel as pn
from markupsafe import Markup

from nanscope.engine.errors import UsageError
from nanscope.engine.models.axes import Bindings, Dim, format_dims, mismatches, parse_dims
from nanscope.engine.models.shapes import PRESETS, dims_for
from nanscope.engine.models.signature import Declared, Signature
from nanscope.engine.wording import printable

from ...markup.elements import Tone, badge, code, html, join, muted, notice
from ...widgets.component import Component
from ...widgets.layout import stack, toolbar
from ...widgets.text import Text

_PRESETS = {preset.__name__: preset for preset in PRESETS}
_TYPED = "typed"


class ExpectedShapes(Component):
    """The form for an input's and an output's shape. A name in both must have one size."""

    def __init__(self) -> None:
        self.input, self.output = _Expectation("input"), _Expectation("output")
        for side in (self.input, self.output):
            self._watch(self._judge, side.tensor, side.preset, side.text)
        self._layout = stack(*self.input.parts, *self.output.parts)

    def display(self, signature: Signature, shapes: Mapping[str, Sequence[int]]) -> None:
        self.input.offer(signature.inputs, shapes)
        self.output.offer(signature.outputs, shapes)
        self._judge()

    @property
    def failures(self) -> list[str]:
        """A sentence for each expected shape that does not fit."""
        return [side.failure for side in (self.input, self.output) if side.failure]

    def checks(self) -> list[Markup]:
        """Each expected shape with its verdict, for a saved page."""
        return [
            html("{} {} {}", code(side.tensor.value), muted(side.text.value), side.result.object)
            for side in (self.input, self.output)
            if side.result.object
        ]

    def _judge(self) -> None:
        bindings: Bindings = {}
        for side in (self.input, self.output):
            side.result.object = side.judge(bindings)


class _Expectation:
    """The fields for one tensor's expected shape, and the verdict on it."""

    def __init__(self, role: str) -> None:
        self._declared: dict[str, Declared] = {}
        self._shapes: Mapping[str, Sequence[int]] = {}  # in the last run
        self.tensor = pn.widgets.Select(label=role.capitalize(), width=165)
        self.preset = pn.widgets.Select(
            label=f"Preset for the {role}", options=[_TYPED, *_PRESETS], width=130
        )
        self.text = pn.widgets.TextInput(
            label=f"Expected {role} shape", placeholder="batch, 3, ?, 224", width=175
        )
        self.result, self.failure = Text(), ""
        self.parts = (toolbar(self.tensor, self.preset, self.text), self.result)
        self.preset.param.watch(self._use_preset, "value")
        self.text.param.watch(self._leave_preset, "value")

    def offer(self, declared: Sequence[Declared], shapes: Mapping[str, Sequence[int]]) -> None:
        self._declared, self._shapes = {one.name: one for one in declared}, shapes
        names = list(self._declared)
        chosen = self.tensor.value if self.tensor.value in names else next(iter(names), None)
        self.tensor.param.update(options={printable(name): name for name in names}, value=chosen)

    def judge(self, bindings: Bindings) -> Markup:
        name, text, self.failure = self.tensor.value, self.text.value or "", ""
        if name not in self._declared or not text.strip():
            return Markup()
        shape = self._shapes.get(name, self._declared[name].dims)
        if shape is None:
            return muted("The model declares no shape for it, and no run has given one.")
        preset = _PRESETS.get(self.preset.value)
        try:
            dims = dims_for(preset, len(shape)) if preset else parse_dims(text)
        except UsageError as error:
            return notice(str(error), Tone.BAD)
        found = {m.axis: m.message for m in mismatches(dims, shape, bindings, source=repr(name))}
        if found:
            self.failure = f"{name} does not have the expected shape: {'; '.join(found.values())}"
        if None in found:
            return html("{} {}", badge("does not fit", Tone.BAD), found[None])
        axes = (
            _axis(i, *pair, wrong=i in found)
            for i, pair in enumerate(zip(dims, shape, strict=True))
        )
        basis = muted("in this run" if name in self._shapes else "by the model's declaration")
        outcome = "; ".join(found.values()) or html("<b>fits</b> {}", basis)
        return html("{} {}", join(axes, " "), outcome)

    def _use_preset(self, *_: object) -> None:
        if preset := _PRESETS.get(self.preset.value):
            self.text.value = format_dims(preset.dims)

    def _leave_preset(self, *_: object) -> None:
        preset = _PRESETS.get(self.preset.value)
        if preset and self.text.value != format_dims(preset.dims):
            self.preset.value = _TYPED


def _axis(axis: int, dim: Dim, size: Dim, *, wrong: bool) -> Markup:
    found = "?" if size is None else size
    if wrong:
        return badge(f"✕ axis {axis}: {found} ≠ {dim}", Tone.BAD)
    return badge(f"axis {axis}: {found}", Tone.GOOD if isinstance(size, int) else Tone.MUTED)
