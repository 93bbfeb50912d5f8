"""The heatmap of one layer of the Init tab's network."""

from __future__ import annotations

from collections.abc import Mapping

import panel as pn

from nanscope.engine.init.propagation import layer_values
from nanscope.engine.init.results import Direction, Fault, Propagation

from ...markup.elements import facts
from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import card, toolbar
from ...widgets.text import Text
from ...workspace.state import Workspace

_HEATMAP_HEIGHT = "clamp(200px, 100vh - 420px, 440px)"
_WIDER = ":host { flex: 1.7 1 0 !important; }"


def _most_telling(results: Mapping[str, Propagation]) -> tuple[str, int]:
    """The colour and layer of a signal's first overflow, or else the first scheme's last layer."""
    overflows = (
        (colour, mark.layer)
        for colour, result in results.items()
        for mark in result.marks
        if (mark.direction, mark.fault) == (Direction.FORWARD, Fault.OVERFLOW)
    )
    colour, first = next(iter(results.items()))
    return next(overflows, (colour, first.network.depth - 1))


def scheme_names(results: Mapping[str, Propagation]) -> dict[str, str]:
    """Each colour's scheme by name, and by its place too where two share a name."""
    labels = [result.initialiser.label for result in results.values()]
    return {
        colour: f"{label} ({place})" if labels.count(label) > 1 else label
        for place, (label, colour) in enumerate(zip(labels, results, strict=True), 1)
    }


class LayerCard(Component):
    """The card for one layer's values: until another is asked for, the first to go wrong."""

    def __init__(self, workspace: Workspace) -> None:
        self._results: Mapping[str, Propagation] = {}
        self._shown: tuple[Propagation, Direction, int] | None = None
        self._is_chosen = False
        self._scheme = pn.widgets.Select(width=170)
        self._direction = pn.widgets.RadioButtonGroup(options={d.title(): d for d in Direction})
        self._layer = pn.widgets.IntSlider(label="Layer", width=110)
        self._facts = Text()
        self.explorer = TensorExplorer(workspace, compact=True, height=_HEATMAP_HEIGHT)
        controls = (self._scheme, self._direction, self._layer)
        line = toolbar(*controls, css_classes=["ns-small"])
        self._layout = card("", line, self._facts, self.explorer, stylesheets=[_WIDER])
        self._watch(
            lambda: self.open(self._direction.value, self._scheme.value, self._layer.value or 0),
            *controls,
        )

    def offer(self, results: Mapping[str, Propagation]) -> None:
        """Take new results to choose from, each under its colour."""
        self._results = results
        self._layout.visible = bool(results)
        if self._is_chosen and self._scheme.value in results:
            self._select(self._direction.value, self._scheme.value, self._layer.value or 0)
        elif results:
            self._select(Direction.FORWARD, *_most_telling(results))

    def open(self, direction: Direction, colour: str, layer: int) -> None:
        if colour in self._results:
            self._is_chosen = True
            self._select(direction, colour, layer)

    def _select(self, direction: Direction, colour: str, layer: int) -> None:
        last = self._results[colour].network.depth - 1
        options = {name: key for key, name in scheme_names(self._results).items()}
        with self._quietly():  # so that three changes start one computation
            self._scheme.param.update(options=options, value=colour)
            self._layer.param.update(end=max(last, 1), value=min(layer, last), disabled=not last)
            self._direction.value = direction
        self._show()

    def _show(self) -> None:
        result = self._results[self._scheme.value]
        direction = self._direction.value
        index = min(self._layer.value or 0, len(result.layers) - 1)
        wanted = (result, direction, index)
        if wanted == self._shown:
            return
        self._shown = wanted
        layer = result.layers[index]
        signal = layer.signal(direction)
        self._facts.object = facts(
            {
                "Root mean square": signal.rms,
                "Theory": "none" if signal.predicted_rms is None else signal.predicted_rms,
                "Dead units": f"{layer.dead_share:.0%}",
                "Saturated": f"{layer.saturated_share:.0%}",
            }
        )
        self.explorer.load(
            lambda request: (layer_values(*wanted, on_layer=request.progress), ("example", "unit"))
        )
