"""The Init tab: up to four schemes in the same network, side by side."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import panel as pn
from panel.viewable import Viewable
from panel.widgets import Button

from nanscope.engine.errors import UsageError
from nanscope.engine.init.activations import ACTIVATIONS
from nanscope.engine.init.conventions import Convention
from nanscope.engine.init.lab import Trial, run_trials
from nanscope.engine.init.network import Network, Normalisation
from nanscope.engine.init.results import Direction, Propagation, why_no_gradient

from ...markup.elements import html, join, muted, notice, swatch
from ...plots.propagation import GLYPHS, depth_plot
from ...plots.theme import SERIES
from ...present.content import Page
from ...present.init import DEPTH_TITLES, headline, lab_page, legend
from ...widgets.component import Component
from ...widgets.download import SavePage
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.live_plot import LivePlot
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Workspace
from ...workspace.work import Request
from .layer import LayerCard, scheme_names
from .scheme import SchemeColumn
from .weight import WeightCard

_FIRST_SCHEMES = ("kaiming_normal", "xavier_normal", "pytorch_default", "normal")
_DTYPES = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
# The heatmap opens just under the buttons, which on a small screen is out of sight.
_SCROLL_TO_BUTTON = 'Bokeh.index.find_one(source)?.el.scrollIntoView({behavior: "smooth"})'


class InitView(Component):
    def __init__(self, workspace: Workspace) -> None:
        widgets = pn.widgets
        slider = partial(widgets.IntSlider, width=120)
        self.network: dict[str, pn.widgets.Widget] = {
            "depth": slider(label="Depth", start=1, end=100, value=30),
            "width": slider(label="Width", start=16, end=512, step=16, value=256),
            "batch": slider(label="Batch", start=16, end=256, step=16, value=128),
            "activation": widgets.Select(
                label="Activation", options=list(ACTIVATIONS), value="relu", width=100
            ),
            "dtype": widgets.Select(
                label="Dtype", options=list(_DTYPES), value="float16", width=100
            ),
            "normalisation": widgets.Select(
                label="Normalisation",
                options={"none": ""} | {str(kind): kind for kind in Normalisation},
                width=90,
            ),
            "residual": widgets.Toggle(label="Residual"),
            "seed": widgets.IntInput(label="Seed", start=0, value=0, width=64),
        }
        self.framework = widgets.Select(
            label="Framework", options={c.label: c for c in Convention}, width=95
        )
        self.shape = widgets.TextInput(label="Weight shape", placeholder="width, width", width=110)
        self.columns = [SchemeColumn(*pair) for pair in zip(SERIES, _FIRST_SCHEMES, strict=False)]
        self.task = Task(workspace)
        self.headline = Text(min_height=56)
        self.marks = {direction: toolbar(min_height=30) for direction in Direction}
        self.layer = LayerCard(workspace)
        self.weight = WeightCard(workspace)
        self.causes = Text()
        self._legend = Text()
        self._plots = {direction: LivePlot() for direction in Direction}
        controls = [*self.network.values(), self.framework, self.shape]
        self._layout = stack(
            self.headline,
            toolbar(*controls, SavePage(workspace, self._page)),
            # Progress has a line of its own height, so that no slider moves while it is dragged.
            pn.Row(self._legend, self.task, sizing_mode="stretch_width", min_height=32, margin=0),
            row(*(card(t, self._plots[d], self.marks[d]) for d, t in DEPTH_TITLES.items())),
            self.causes,
            self.layer,
            row(*self.columns),
            self.weight,
        )
        self._watch(self._refresh, *controls)
        for column in self.columns:
            column.param.watch(self._refresh, "changed")
        self._refresh()

    @property
    def _trials(self) -> dict[str, Trial]:
        return {column.colour: column.trial for column in self.columns if column.trial}

    def _page(self) -> Page | None:
        return lab_page(trials) if (trials := self._trials) else None

    def _refresh(self, *_: object) -> None:
        settings = {name: widget.value for name, widget in self.network.items()}
        settings["normalisation"] = settings["normalisation"] or None
        framework, shape = self.framework.value, self.shape.value or ""
        schemes = [column.chosen(framework) for column in self.columns]
        known = [trial.propagation for trial in self._trials.values()]

        def work(request: Request) -> list[Trial | UsageError | None]:
            return run_trials(
                schemes,
                Network(**settings),
                shape=shape,
                framework=framework,
                known=known,
                progress=request.progress,
            )

        nothing = partial(self._draw, [None] * len(schemes))
        self.task.start(work, self._draw, label="Propagating", failed=nothing)

    def _draw(self, outcomes: list[Trial | UsageError | None]) -> None:
        for column, outcome in zip(self.columns, outcomes, strict=True):
            column.draw(outcome)
        results = {colour: trial.propagation for colour, trial in self._trials.items()}
        self.headline.object = notice(headline(results))
        self._legend.object = legend(results) if results else ""
        for direction, plot in self._plots.items():
            plot.draw(depth_plot(results, direction) if results else None)
            self.marks[direction].objects = self._buttons(results, direction)
        self.causes.object = join(
            html("<div>{} {}</div>", swatch(colour, result.initialiser.label), muted(cause))
            for colour, result in results.items()
            if (cause := why_no_gradient(result))
        )
        self.layer.offer(results)
        self.weight.offer({c: r.initialiser for c, r in results.items()}, self.framework.value)

    def _buttons(self, results: Mapping[str, Propagation], direction: Direction) -> list[Viewable]:
        """A button for each mark, and one for any other layer."""
        names = scheme_names(results)
        targets = [
            (f"{GLYPHS[m.fault]} {names[colour]} {m.fault} at layer {m.layer}", colour, m.layer)
            for colour, result in results.items()
            for m in result.marks
            if m.direction is direction
        ]
        buttons = [self._button(direction, *target) for target in targets]
        for button, (_, colour, _) in zip(buttons, targets, strict=True):
            button.stylesheets = [f".bk-btn {{ border-left: 5px solid {colour} !important; }}"]
        if results:
            buttons.append(self._button(direction, "Any layer…", next(iter(results)), 0))
        return [*buttons]

    def _button(self, direction: Direction, label: str, colour: str, layer: int) -> Button:
        button = Button(label=label, on_click=lambda _: self.layer.open(direction, colour, layer))
        button.js_on_click(code=_SCROLL_TO_BUTTON)
        return button
