"""The heatmap of one layer of the Init tab's network."""

from __future__ import annotations

from collections.abc import Mapping

import panel as pn

from nanscope.engine.init.propagation import layer_values
from nanscope.engine.init.results import Direction, Propagation

from ...markup.elements import facts
from ...widgets.component import Component
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import card, toolbar
from ...widgets.text import Text
from ...workspace.state import Workspace


def scheme_names(results: Mapping[str, Propagation]) -> dict[str, str]:
    """Each colour's scheme by name, and by its place too where two share a name."""
    labels = [result.initialiser.label for result in results.values()]
    return {
        colour: f"{label} ({place})" if labels.count(label) > 1 else label
        for place, (label, colour) in enumerate(zip(labels, results, strict=True), 1)
    }


class LayerCard(Component):
    """The card for one layer's values, hidden until a layer is asked for."""

    def __init__(self, workspace: Workspace) -> None:
        self._results: Mapping[str, Propagation] = {}
        self._shown: tuple[Propagation, Direction, int] | None = None
        self._scheme = pn.widgets.Select(label="Of scheme", width=210)
        self._direction = pn.widgets.RadioButtonGroup(options={d.title(): d for d in Direction})
        self._layer = pn.widgets.IntSlider(label="Layer", width=260)
        close = pn.widgets.Button(label="Close")
        self._facts = Text()
        self.explorer = TensorExplorer(workspace, compact=True)
        controls = (self._scheme, self._direction, self._layer)
        self._layout = card(
            "One layer's values", toolbar(*controls, close), self._facts, visible=False
        )
        close.on_click(lambda _: setattr(self._layout, "visible", False))
        self._watch(self._show, *controls)

    def offer(self, results: Mapping[str, Propagation]) -> None:
        """Take new results to choose from, each under its colour."""
        self._results = results
        if not results:
            self._layout.visible = False
            return
        colour = self._scheme.value if self._scheme.value in results else next(iter(results))
        self._select(self._direction.value, colour, self._layer.value or 0)

    def open(self, direction: Direction, colour: str, layer: int) -> None:
        if self._shown is None:  # the explorer is slow to draw, so it waits until it is wanted
            self._layout.append(self.explorer)
        self._layout.visible = True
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
        if not self._layout.visible:
            return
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
