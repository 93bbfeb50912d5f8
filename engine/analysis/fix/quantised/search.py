"""The search for the fewest regions of a quantised model that must be float."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ....errors import ModelError
from ....execution import activity
from ....onnx.graph import Node
from ....onnx.model import Model
from ....tensors.values import Value
from ...pairing.handover import DType
from ...pairing.hybrid import Setup
from ...pairing.local import local_errors
from ...pairing.pair import ModelPair
from ...pairing.regions import Region
from ...pairing.side_by_side import run_side_by_side
from ..verification import Baseline, Unfixable, Verifier
from . import selection
from .splicing import can_be_spliced, spliced

_MEASURED_SETS = 3  # the worst
# Work, as a diff counts it, for measuring the regions, and for trying to spare some.
_MEASURING, _PRUNING = 1_500_000, 600_000
_FEWEST_RUNS, _FEWEST_TRIALS = 24, 4

Choice = frozenset[Region]


class RepairSearch:
    """Chooses regions by their measured effects, and holds each choice to the baselines."""

    def __init__(self, pair: ModelPair, verifier: Verifier, baselines: Sequence[Baseline]) -> None:
        self.effects: dict[Region, float] = {}  # each region's, on the outputs
        self.costs: dict[Region, float] = {}  # of each region that can be put back
        self.checks_plainly = False  # whether each choice gets plain runs too
        self._pair, self._verifier, self._baselines = pair, verifier, list(baselines)
        self._dtypes: Sequence[Mapping[str, DType]] = ({}, {})
        self._choices: list[Choice] = [Choice()]
        self._trials = _FEWEST_TRIALS

    def model(self, choice: Choice) -> Model:
        """B with these regions in float."""
        return spliced(self._pair, self._dtypes, choice)

    def measure(self, worst: Sequence[Mapping[str, Value]]) -> None:
        """Measure the regions on A's input sets, of which those where B is worst come first."""
        pair, sets = self._pair, worst[:_MEASURED_SETS]
        harms: list[selection.Harm] = []
        squares: dict[Region, float] = defaultdict(float)
        known: dict[Node, Region] = {}  # so that each set's measurements are of the same regions
        for values in sets:
            feeds = pair.feeds(values)
            with activity.stage("strict run of both models"):
                runs = run_side_by_side(pair, feeds)
            if failure := runs.a.failure or runs.b.failure:
                raise Unfixable(f"the two models cannot be run side by side: {failure}")
            setup = Setup(pair, feeds, runs.b.dtypes)
            with activity.stage("comparison of each node"):
                local = local_errors(setup, runs.cuts(pair))
            if not known:
                known = {region.last: region for region in local.regions}
                self._dtypes = (runs.a.dtypes, runs.b.dtypes)
            outputs = {name: held.value for name, held in runs.a.outputs.items()}
            outputs = pair.job.roles.judged(outputs)
            allowed = max(int(_MEASURING / runs.a.work / len(sets)), _FEWEST_RUNS)
            effects = selection.squared_effects(setup, local, outputs, allowed)
            for size, cure in ((h.size, h.cure) for h in selection.harms(setup, local, effects)):
                if all(region.last in known for region in cure):
                    harms.append(selection.Harm(size, Choice(known[r.last] for r in cure)))
            for region in (region for region in effects if region.last in known):
                squares[known[region.last]] += effects[region] / len(sets)
        self.effects = {region: math.sqrt(square) for region, square in squares.items()}
        self.costs = {
            region: selection.cost(region, pair.a, pair.b)
            for region in known.values()
            if (region.is_quantised or region in squares) and can_be_spliced(pair, region)
        }
        self._choices = list(selection.nested_choices(harms, self.costs))
        self._trials = max(
            int(_PRUNING / runs.a.work / len(self._baselines) ** 0.5), _FEWEST_TRIALS
        )

    def smallest(self) -> Choice:
        """The first choice that passes, less the regions that it turns out not to need."""
        with activity.stage("search for the layers to put back in float"):
            first = bisect_left(self._choices, True, key=self._passes, hi=len(self._choices) - 1)
            choice = self._choices[first]
            for region in sorted(choice, key=self._worth)[: self._trials]:
                if self._passes(choice - {region}):
                    choice -= {region}
        return choice

    def _worth(self, region: Region) -> tuple[float, int]:
        effect = self.effects.get(region, 0.0)
        return effect * effect / self.costs[region], self._pair.a.positions[region.last].index

    def _passes(self, choice: Choice) -> bool:
        model, strict = self.model(choice), []
        for baseline in self._baselines:
            strict.append(self._verifier.verify(model, baseline))
            if strict[-1].problem:
                self._baselines.sort(key=lambda one: one is not baseline)  # try it first from now
                return False
        try:
            plain = (
                self._verifier.verify_plainly(model, self._baselines) if self.checks_plainly else []
            )
        except ModelError:
            return False
        return not any(outcome.problem for outcome in (*self._verifier.jointly(strict), *plain))
