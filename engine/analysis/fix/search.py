"""The search for a mix of precisions: convert, verify, and keep more nodes until it agrees."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ...convert.converter import Conversion, Converter
from ...convert.exact_rows import with_exact_rows
from ...convert.marks import source_key
from ...convert.schemas import WIDE, element
from ...errors import ModelError, ShapeError
from ...execution import activity
from ...execution.prepared import PreparedJob
from ...onnx.model import Model
from .blame import blame
from .calibration import Calibration
from .planning import Planner, Reason
from .regions import joined
from .results import Ground, Kept, Peak, Trial
from .steadying import Steadying, common_rows, magnifies, row_errors, steadying
from .variation import varied_sets
from .verification import Baseline, Outcome, Unfixable, Verifier

_SEARCHES = 4
# The first search aims at this share of the tolerance, and each later one at half the last.
_FIRST_TARGET = 0.7
# A search may step about this many nodes in all, in no fewer and no more runs than these.
_SEARCH_STEPS, _FEWEST_RUNS, _MOST_RUNS = 300_000, 8, 64
# Reading or writing this many values takes about as long as stepping one node.
_VALUES_PER_STEP = 50_000
# Keeping a node in float32 costs some speed, even if it has no weights.
_NODE_COST = 1000
# Steadying must bring the errors of the worst rows down to this share.
_GAIN = 0.95
_HALVED = "; its weights are stored in float16"

# A model's error on one input set, as a multiple of what is allowed.
_Excess = Callable[[Model, Baseline], float]


class Calibrated(NamedTuple):
    """What the float32 runs of a model have given."""

    source: Model
    converter: Converter
    conversion: Conversion  # of the source to float32
    in_float32: Model
    baselines: list[Baseline]
    calibration: Calibration
    varied: list[Baseline]  # of inputs varied from the given ones
    dropped: int  # the variations that made no baseline
    common_rows: dict[str, int]


def calibrate(job: PreparedJob, verifier: Verifier) -> Calibrated:
    """Run the model in float32 on every input set, and record how large its values get."""
    converter = Converter(job.model, {name for inputs in job.sets for name in inputs.values})
    wide = converter.convert("float32")
    # A float32 model is its own baseline. Any other is held to its weights, run in float32.
    is_wide = set(wide.precisions.values()) <= {WIDE}
    model = job.model if is_wide else wide.model
    key_of = (lambda node: node.key) if is_wide else source_key
    calibration = Calibration(key_of)
    with activity.stage("float32 run"):
        baselines = [verifier.calibrate(model, inputs, calibration) for inputs in job.sets]
    varied, dropped = [], 0
    rows: dict[str, int] = {}
    with activity.stage("float32 run of varied inputs"):
        for inputs in varied_sets(job.model, job.sets):
            seen = Calibration(key_of)
            try:
                baseline = verifier.calibrate(model, inputs, seen)
            except (Unfixable, ShapeError):
                baseline = None
            # An overflow that no output shows still makes float32 a wrong standard.
            if baseline is None or (seen.first_inf and not calibration.first_inf):
                dropped += 1
                continue
            varied.append(baseline)
            rows |= common_rows(seen)
    return Calibrated(
        job.model, converter, wide, model, baselines, calibration, varied, dropped, rows
    )


class PrecisionSearch:
    """The plan of which nodes stay float32, which grows whenever a verification fails."""

    def __init__(self, start: Calibrated, verifier: Verifier, margin: float) -> None:
        self._source, self._converter, self._verifier = start.source, start.converter, verifier
        self.in_float32, self.baselines = start.in_float32, start.baselines
        self.widened = start.in_float32 is not start.source
        self.calibration = calibration = start.calibration
        self.planner = Planner(start.conversion, calibration)
        self.is_random = any(record.random for record in calibration.records.values())
        self.outcomes: list[Outcome] = []
        self.retyped_inputs: list[str] = []
        self._chosen = self.planner.first_plan(margin)
        self._plan = joined(self.planner, self._chosen)
        self._searches = 0
        self._start = start
        self._spent = Steadying({}, frozenset(), {})
        self._exact: list[str] = []  # the look-ups that have an exact row
        self._may_steady, self._gave_up = True, False
        # The state that was enough for the given inputs, should the varied ones be given up.
        self._enough: tuple[dict[str, Reason], dict[str, Reason], Steadying, int] | None = None
        self._varied: list[Outcome] = []
        self.missed: Outcome | None = None  # a varied set on which no mix was found to hold
        values = sum(e.size for r in calibration.records.values() for e in r.ranges.values())
        steps = 1 + calibration.steps // len(self.baselines) + values // _VALUES_PER_STEP
        self._runs = min(max(_SEARCH_STEPS // steps, _FEWEST_RUNS), _MOST_RUNS)

    @property
    def converted(self) -> list[str]:
        """The keys of the nodes that the plan leaves in float16."""
        return [key for key in self.planner.computing if key not in self._plan]

    @property
    def kept(self) -> tuple[Kept, ...]:
        nodes = self.planner.nodes
        in_order = dict.fromkeys([*self.planner.records, *nodes])
        return tuple(
            Kept(nodes[key].address, ground, text + _HALVED * (key in self._spent.halved))
            for key in in_order
            if key in self._plan
            for ground, text in [self._plan[key]]
        )

    @property
    def peaks(self) -> tuple[Peak, ...]:
        nodes, records = self.planner.nodes, self.planner.records
        return tuple(
            Peak(nodes[key].address, records[key].largest, key in self._plan)
            for key in records
            if key in nodes
        )

    @property
    def trial(self) -> Trial:
        error = max((outcome.relative_error for outcome in self._varied), default=0.0)
        rows = tuple(self.planner.nodes[key].address.label for key in self._exact)
        return Trial(len(self._varied), self._start.dropped, error, rows)

    def verified_model(self, on_attempt: Callable[[], None] = lambda: None) -> Model:
        """A conversion whose strict runs match every baseline; `Unfixable` if none is found.

        It matches those of the varied inputs too, or else `missed` says where it does not.
        """
        if not (self.planner.computing or self.widened):
            raise Unfixable("no node that these inputs ran has a float16 form to convert it to")
        while True:
            model, self._exact = self._planned(self._plan, self._spent)
            with activity.stage("strict run of the new model"):
                self.outcomes = self._verifier.verify_each(model, self.baselines)
            on_attempt()
            failing = [outcome for outcome in self.outcomes if outcome.problem is not None]
            if failing:
                self._keep_more(max(failing, key=lambda outcome: outcome.excess), self._excess)
            elif not self._changes_for_varied(model):
                self.retyped_inputs = self._retyped_inputs(model)
                return model

    def plain_outcome(self, model: Model, baseline: Baseline) -> Outcome:
        """How a plain run of a model compares with a baseline."""
        try:
            return self._verifier.verify_plainly(model, [baseline])[0]
        except ModelError as error:
            return Outcome.stopped(baseline, error)

    def record(self, outcome: Outcome) -> None:
        """Let a plain run that went wrong stand for its input set."""
        self.outcomes = [outcome if o.baseline is outcome.baseline else o for o in self.outcomes]

    def repair_plain_run(self, failing: Outcome, *, only_finite: bool) -> None:
        """Keep more nodes in float32, to cure an error that only a plain run shows."""

        def excess(model: Model, baseline: Baseline) -> float:
            outcome = self.plain_outcome(model, baseline)
            if only_finite and outcome.has_run:
                return 0.0 if outcome.is_finite else math.inf
            return outcome.excess

        self.record(failing)
        self._keep_more(failing, excess, " in a plain run")

    def keep_operator(self, op_type: str) -> bool:
        """Keep every node of an operator in float32; False if they all are already."""
        nodes = self.planner.nodes
        keys = [k for k in nodes if nodes[k].op_type == op_type and k not in self._plan]
        reason = Reason(Ground.OPERATOR, f"onnxruntime has no float16 kernel for {op_type}")
        self._chosen |= dict.fromkeys(keys, reason)
        self._plan = joined(self.planner, self._chosen)
        return bool(keys)

    def _planned(self, plan: Collection[str], spent: Steadying) -> tuple[Model, list[str]]:
        model = self._converter.convert("float16", plan, spent.halved).model
        return with_exact_rows(model, self._source, spent.rows)

    def _excess(self, model: Model, baseline: Baseline) -> float:
        return self._verifier.verify(model, baseline).excess

    def _try_varied(self, model: Model) -> tuple[list[Outcome], list[float]]:
        """Each varied set's outcome, and the error of its worst row: +inf if it fails."""
        outcomes, errors = [], []
        with activity.stage("strict run of varied inputs"):
            for baseline in self._start.varied:
                try:
                    runs = list(self._verifier.runs(model, baseline))
                except ModelError as error:
                    outcomes.append(Outcome.stopped(baseline, error))
                    errors.append(math.inf)
                    continue
                outcomes.append(self._verifier.compare(runs, baseline))
                rows = (row for step, outputs in runs for row in row_errors(outputs, step.outputs))
                errors.append(math.inf if outcomes[-1].problem else max(rows, default=0.0))
        return outcomes, errors

    def _changes_for_varied(self, model: Model) -> bool:
        """Try a model on the varied inputs; True if they have changed the plan."""
        self._varied, errors = self._try_varied(model)
        failing = [outcome for outcome in self._varied if outcome.problem is not None]
        self.missed = max(failing, key=lambda outcome: outcome.excess, default=None)
        if self.missed is None:
            tolerance = self._verifier.relative_tolerance
            pairs = zip(errors, self._varied, strict=True)
            is_unsteady = any(magnifies(row, o.relative_error, tolerance) for row, o in pairs)
            return is_unsteady and self._may_steady and self._steady(errors)
        if self._gave_up:
            return False
        self._enough = self._enough or (
            self._chosen.copy(),
            self._plan,
            self._spent,
            self._searches,
        )
        try:
            self._keep_more(self.missed, self._excess, " on varied inputs")
        except Unfixable:  # The inputs are our own invention, so they only warn.
            self._chosen, self._plan, self._spent, self._searches = self._enough
            self._gave_up = True
        return True

    def _steady(self, before: Sequence[float]) -> bool:
        """Spend the nodes that cost little, if that helps and leaves weights in float16."""
        self._may_steady, planner = False, self.planner
        # A source that is float16 already has no exact weights to keep.
        spent = steadying(planner, self._plan, self._start.common_rows, weights=not self.widened)
        plan = joined(planner, chosen := spent.kept | self._chosen)
        if not any(planner.records[key].weights for key in planner.computing if key not in plan):
            return False
        _, after = self._try_varied(self._planned(plan, spent)[0])
        if sum(after) >= _GAIN * sum(before):
            return False
        self._chosen, self._plan, self._spent = chosen, plan, spent
        return True

    def _keep_more(self, failing: Outcome, excess: _Excess, where: str = "") -> None:
        with activity.stage("search for the nodes that lose accuracy"):
            more = self._blame(failing.baseline, excess, where) if self.converted else {}
        plan = joined(self.planner, more | self._chosen)
        gains_nothing = set(self.planner.computing) <= set(plan) and not self.planner.lifting
        if not more or gains_nothing:
            ending = " (only all-float32 would pass)" if gains_nothing else ""
            raise Unfixable(
                f"no mix of float16 and float32 that was tried meets the tolerance{ending}; "
                f"on {failing.baseline.inputs.label}{where}, {failing.problem}"
            )
        self._chosen, self._plan = more | self._chosen, plan
        # The search measured the float32 nodes with exact weights.
        self._spent = self._spent._replace(halved=frozenset())

    def _blame(self, baseline: Baseline, excess: _Excess, where: str) -> dict[str, Reason]:
        if self._searches == _SEARCHES:
            # Out of searches: keep everything in float32, which still repairs a float16 source.
            reason = Reason(Ground.ACCURACY, "no smaller choice of nodes met the tolerance")
            return dict.fromkeys(self.converted, reason)
        stretches = blame(
            self.converted,
            lambda keys: excess(self._with_only(keys), baseline),
            lambda key: _NODE_COST + self.planner.records[key].weights,
            target=_FIRST_TARGET / 2**self._searches,
            runs=max(self._runs >> self._searches, _FEWEST_RUNS),
        )
        self._searches += 1
        more: dict[str, Reason] = {}
        for stretch in stretches:
            size = len(stretch.keys)
            subject = "it alone" if size == 1 else f"the stretch of {size} nodes that it is in"
            effect = f"uses {stretch.error:.0%} of" if stretch.error < 10 else "goes far past"
            text = f"in float16, {subject} {effect} the error that the tolerance allows{where}"
            more |= dict.fromkeys(stretch.keys, Reason(Ground.ACCURACY, text))
        return more

    def _with_only(self, keys: Sequence[str]) -> Model:
        """The model with just these nodes in float16."""
        return self._converter.convert("float16", self.planner.precisions.keys() - keys).model

    def _retyped_inputs(self, model: Model) -> list[str]:
        """Before IR 4 every weight was listed as an input, and none could be fed."""
        if self._source.proto.ir_version < 4:
            return []
        pairs = zip(self._source.graph.proto.input, model.graph.proto.input, strict=True)
        return [old.name for old, new in pairs if element(old.type) != element(new.type)]
