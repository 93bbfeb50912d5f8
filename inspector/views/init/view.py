"""The Init tab: up to four schemes in the same network, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

import panel as pn
from panel.viewable import Viewable

from nanscope.engine.errors import UsageError
from nanscope.engine.init.activations import ACTIVATIONS
from nanscope.engine.init.conventions import Convention
from nanscope.engine.init.lab import Trial, run_trials
from nanscope.engine.init.network import Network, Normalisation
from nanscope.engine.init.results import Direction, Propagation, why_no_gradient

from ...markup.elements import Tone, html, join, muted, notice, swatch
from ...plots.propagation import GLYPHS, depth_plot
from ...plots.theme import SERIES
from ...present.content import Page
from ...present.init import DEPTH_TITLES, headline, lab_page
from ...widgets.chips import Chips
from ...widgets.component import Component
from ...widgets.download import SavePage
from ...widgets.layout import card, row, stack, toolbar
from ...widgets.live_plot import LivePlot
from ...widgets.settings import Settings
from ...widgets.task import Task
from ...widgets.text import Text
from ...widgets.when_seen import WhenSeen
from ...workspace.shared import SharedResults
from ...workspace.state import Tab, Workspace
from ...workspace.work import Request
from .layer import LayerCard, scheme_names
from .scheme import SchemeColumn
from .weight import WeightCard

_FIRST_SCHEMES = ("kaiming_normal", "xavier_normal", "pytorch_default", "normal")
_DTYPES = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
_PLOT_HEIGHT = "clamp(200px, 100vh - 360px, 530px)"
# A class opens the tab on the same settings, and follows the same instructions.
_TRIALS = SharedResults(64)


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
        self.headline, self._problems = Text(), Text()
        self.marks = {direction: Chips() for direction in Direction}
        self.layer = LayerCard(workspace)
        self.causes = Text()
        self.outcomes: Sequence[Trial | UsageError | None] = [None] * len(self.columns)
        self._workspace = workspace
        self._plots = {direction: LivePlot(height=_PLOT_HEIGHT) for direction in Direction}
        self._has_details = False
        self._settings = Settings(self._named_widgets)
        self._addressed: Mapping[str, str] | None = None
        self._ignored: list[str] = []
        controls = [*self.network.values(), self.framework, self.shape]
        schemes = [column.scheme for column in self.columns]
        depth_cards = [card(t, self._plots[d], self.marks[d]) for d, t in DEPTH_TITLES.items()]
        details = WhenSeen(workspace, height=600)
        first_screen = stack(
            self.headline,
            toolbar(*controls, SavePage(workspace, self._page), css_classes=["ns-small"]),
            # Progress comes last in its line, so that no slider moves while it is dragged.
            toolbar(
                *schemes,
                Text(muted("dashed: theory"), width=100),
                self.task,
                css_classes=["ns-small"],
            ),
            self._problems,
            row(*depth_cards, self.layer),
            self.causes,
            styles={"min-height": "min(100vh - 50px, 760px)"},
        )
        self._layout = stack(first_screen, details)
        self._watch(self._change, *controls)
        for column in self.columns:
            column.param.watch(self._column_changed, "changed")
        workspace.follow(Tab.INIT, self._follow_address, "settings")
        details.show(self._details)

    @cached_property
    def weight(self) -> WeightCard:
        return WeightCard(self._workspace)

    @property
    def _trials(self) -> dict[str, Trial]:
        pairs = zip(self.columns, self.outcomes, strict=True)
        return {column.colour: one for column, one in pairs if isinstance(one, Trial)}

    def _named_widgets(self) -> Iterator[tuple[str, pn.widgets.Widget]]:
        yield from (*self.network.items(), ("framework", self.framework), ("shape", self.shape))
        for place, column in enumerate(self.columns, 1):
            yield from ((f"{name}{place}", widget) for name, widget in column.named_widgets())

    def _page(self) -> Page | None:
        return lab_page(trials) if (trials := self._trials) else None

    def _follow_address(self) -> None:
        if (given := self._workspace.settings.get(Tab.INIT, {})) != self._addressed:
            with self._quietly():
                ignored = self._settings.adopt(given)
            self._change(ignored)

    def _column_changed(self, _: object) -> None:
        if not self._is_quiet:
            self._change()

    def _change(self, ignored: Sequence[str] = ()) -> None:
        self._ignored = [
            f"The address's {name} is ignored: it is no valid value." for name in ignored
        ]
        self._addressed = self._settings.as_text()
        self._workspace.settings = {**self._workspace.settings, Tab.INIT: self._addressed}
        settings = {name: widget.value for name, widget in self.network.items()}
        settings["normalisation"] = settings["normalisation"] or None
        framework, shape = self.framework.value, self.shape.value or ""
        schemes = [column.chosen(framework) for column in self.columns]
        known = [trial.propagation for trial in self._trials.values()]

        def work(request: Request) -> list[Trial | UsageError | None]:
            network = Network(**settings)
            run = partial(run_trials, schemes, network, shape=shape, framework=framework)
            key = (*schemes, network, shape, framework)
            return _TRIALS.get(
                key, partial(run, known=known, progress=request.progress), request.progress
            )

        nothing = partial(self._draw, [None] * len(schemes))
        self.task.start(work, self._draw, label="Propagating", failed=nothing)

    def _draw(self, outcomes: Sequence[Trial | UsageError | None]) -> None:
        self.outcomes = outcomes
        results = {colour: trial.propagation for colour, trial in self._trials.items()}
        self.headline.object = notice(headline(results))
        errors = (one.weights if isinstance(one, Trial) else one for one in outcomes)
        problems = [*self._ignored, *{str(e): e for e in errors if isinstance(e, UsageError)}]
        self._problems.object = notice("\n".join(problems), Tone.WARN) if problems else ""
        for direction, plot in self._plots.items():
            plot.draw(depth_plot(results, direction) if results else None)
            self._offer_marks(results, direction)
        self.causes.object = join(
            html("<div>{} {}</div>", swatch(colour, result.initialiser.label), muted(cause))
            for colour, result in results.items()
            if (cause := why_no_gradient(result))
        )
        self.layer.offer(results)
        if self._has_details:
            self._draw_details()

    def _details(self) -> Viewable:
        """What lies below the first screen."""
        self._has_details = True
        self._draw_details()
        return stack(row(*self.columns), self.weight)

    def _draw_details(self) -> None:
        for column, outcome in zip(self.columns, self.outcomes, strict=True):
            column.draw(outcome)
        schemes = {colour: trial.propagation.initialiser for colour, trial in self._trials.items()}
        self.weight.offer(schemes, self.framework.value)

    def _offer_marks(self, results: Mapping[str, Propagation], direction: Direction) -> None:
        names = scheme_names(results)
        self.marks[direction].offer(
            {
                f"{GLYPHS[mark.fault]} {names[colour]} {mark.fault} at layer {mark.layer}": (
                    colour,
                    partial(self.layer.open, direction, colour, mark.layer),
                )
                for colour, result in results.items()
                for mark in result.marks
                if mark.direction is direction
            }
        )
