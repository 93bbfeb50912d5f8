"""One column of the Init tab: a scheme, its options, and what came of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import panel as pn
import param
from markupsafe import Markup

from nanscope.engine.errors import UsageError
from nanscope.engine.init.activations import ACTIVATIONS, DEFAULT_NEGATIVE_SLOPE, gain_of
from nanscope.engine.init.conventions import Convention, FanMode
from nanscope.engine.init.lab import Trial
from nanscope.engine.init.options import Options
from nanscope.engine.init.schemes import PRESETS, SCHEMES, Initialiser, initialiser, options_taken

from ...markup.elements import Tone, code, html, join, muted, notice
from ...plots.propagation import ridge_plot
from ...plots.weights import weights_plot
from ...present.init import formula, last_layer
from ...widgets.component import Component
from ...widgets.layout import card, stack, toolbar
from ...widgets.live_plot import LivePlot
from ...widgets.text import Text

_OFF = ""
_CUSTOM = "custom"
_NUMBERS = {
    "mean": "Mean",
    "std": "Deviation",
    "cutoff": "Cut at ±σ",
    "low": "Low",
    "high": "High",
    "value": "Value",
}
_NUMBER = re.compile(r"((?:\w+=)?-?\d[\d.]*(?:e[-+]\d+)?)")
_COLUMN_STYLE = ":host { flex: 1 1 250px !important; min-width: 250px !important; }"


class SchemeColumn(Component, param.Parameterized):
    changed = param.Event()

    def __init__(self, colour: str, scheme: str) -> None:
        super().__init__()
        self.colour = colour
        names = {initialiser(name).label: name for name in (*SCHEMES, *PRESETS)}
        # It stands at the top of the tab, as the legend.
        self.scheme = pn.widgets.Select(
            options={**names, "None": _OFF},
            value=scheme,
            width=200,
            stylesheets=[f"select {{ border-left: 6px solid {colour} !important; }}"],
        )
        self.gain_for = pn.widgets.Select(
            label="Gain for", options=[*ACTIVATIONS, _CUSTOM], width=100
        )
        self.gain = pn.widgets.FloatSlider(label="Gain", start=0.05, end=3, step=0.01, width=140)
        self.fields: dict[str, pn.widgets.Widget] = {
            "mode": pn.widgets.Select(label="Fan", options=[*map(str, FanMode)], width=88),
            **{
                name: pn.widgets.FloatInput(
                    label=label, value=getattr(Options(), name), step=0.01, width=76
                )
                for name, label in _NUMBERS.items()
            },
        }
        self._title, self._formula = Text(), Text(min_height=56)
        self._last_layer, self._line = Text(), Text()
        self._drawn: Trial | None = None
        self._weights, self._ridges = LivePlot(), LivePlot()
        self._results = stack(
            self._weights,
            Text(muted("Activations, layer by layer")),
            self._ridges,
            self._last_layer,
            self._line,
        )
        self._layout = card(
            "",
            self._title,
            toolbar(*self.fields.values(), self.gain_for, self.gain, min_height=48),
            self._formula,
            self._results,
            styles={"border-top": f"3px solid {colour}"},
            stylesheets=[_COLUMN_STYLE],
        )
        self._adopt_scheme()
        self.scheme.param.watch(self._adopt_scheme, "value")
        self.gain_for.param.watch(self._adopt_gain, "value")
        self.gain.param.watch(self._move_gain, "value")
        self._watch(lambda: self.param.trigger("changed"), *self.fields.values())

    def named_widgets(self) -> Iterator[tuple[str, pn.widgets.Widget]]:
        """Each setting, after those that change it. A named gain needs no number."""
        yield from (("scheme", self.scheme), ("gain_for", self.gain_for), *self.fields.items())
        if self.gain_for.value == _CUSTOM:
            yield "gain", self.gain

    def chosen(self, convention: Convention) -> Initialiser | None:
        if (name := self.scheme.value) == _OFF:
            return None
        takes = options_taken(name)
        options: dict[str, Any] = {key: field.value for key, field in self.fields.items()}
        options["convention"] = convention
        if "nonlinearity" in takes and self.gain_for.value != _CUSTOM:
            options["nonlinearity"] = self.gain_for.value
        else:
            options["gain"] = self.gain.value
        return initialiser(name, **{key: options[key] for key in takes if key in options})

    def draw(self, outcome: Trial | UsageError | None) -> None:
        before, self._drawn = self._drawn, outcome if isinstance(outcome, Trial) else None
        self._results.visible = self._drawn is not None
        self._layout.visible = self.scheme.value != _OFF
        label = self.scheme.labels[self.scheme.values.index(self.scheme.value)]
        self._title.object = html('<h2 class="ns-title">{}</h2>', label)
        if not isinstance(outcome, Trial):
            self._formula.object = notice(str(outcome), Tone.BAD) if outcome else ""
            return
        weights, result = outcome.weights, outcome.propagation
        self._last_layer.object = last_layer(result)
        if isinstance(weights, UsageError):
            self._formula.object, self._line.object = notice(str(weights), Tone.BAD), ""
            self._weights.draw(None)
        elif before is None or before.weights != weights:
            self._formula.object = formula(weights.law)
            self._line.object = _wrapping_code(weights.line)
            laws = {self.colour: weights.law.distribution}
            self._weights.draw(weights_plot(weights.sample, laws, fill=self.colour))
        if before is None or before.propagation is not result:
            self._ridges.draw(ridge_plot(result, self.colour))

    def _adopt_scheme(self, *_: object) -> None:
        takes = options_taken(self.scheme.value) if self.scheme.value != _OFF else ()
        self.gain.visible = self.gain_for.visible = "gain" in takes
        for name, field in self.fields.items():
            field.visible = name in takes
        self.gain_for.value = "relu" if "nonlinearity" in takes else "linear"
        self._adopt_gain()

    def _adopt_gain(self, *_: object) -> None:
        if (gain := self._named_gain()) is not None:
            self.gain.value = gain
        self.param.trigger("changed")

    def _move_gain(self, *_: object) -> None:
        if self.gain.value != self._named_gain():
            self.gain_for.value = _CUSTOM
        self.param.trigger("changed")

    def _named_gain(self) -> float | None:
        name = self.gain_for.value
        return None if name == _CUSTOM else gain_of(name, DEFAULT_NEGATIVE_SLOPE)


def _wrapping_code(line: str) -> Markup:
    """Code that may wrap before a number, but never inside one."""
    unbroken = '<wbr><span style="white-space: nowrap">{}</span>'
    parts = enumerate(_NUMBER.split(line))
    return code(join(html(unbroken if place % 2 else "{}", part) for place, part in parts))
