"""The float32 runs that are the baseline, and the strict and plain runs that are held to it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path

from ...convert.marks import source_key
from ...errors import ModelError
from ...execution.backend import Backend, WithDraws
from ...execution.events import Held
from ...execution.executors import OpenModel
from ...execution.prepared import PreparedJob, on_inputs
from ...execution.stepper import Stepper, strict_run
from ...models.carrying import carried_state
from ...models.inputs import InputSet
from ...models.outputs import OutputRoles
from ...onnx.graph import Node
from ...onnx.model import Model
from ...reports.steps import Steps, TopChoice, summed
from ...tensors.agreement import Precision, Tolerance, judge, worst_element
from ...tensors.dtypes import Array
from ...tensors.samples import Samples, joint_losses, samples_of
from ...tensors.values import Value, count_bad, holds_values, paired_leaves
from ...wording import figure
from .calibration import SUMMARY, Calibration
from .results import SetVerification


class Unfixable(Exception):
    """The fix ends `failed`. The message is the report's headline."""

    def __init__(self, message: str, *, step: int | None = None) -> None:
        super().__init__(message)
        self.step = step  # of `--steps`, at which it failed


@dataclass(frozen=True, slots=True)
class Baseline:
    """An input set, and the judged outputs of its float32 run."""

    inputs: InputSet
    outputs: Mapping[str, Value]
    roles: OutputRoles = field(default_factory=OutputRoles)
    later: tuple[Baseline, ...] | None = None  # with `--steps`, those that follow this one
    tokens: tuple[tuple[int, ...], ...] | None = None  # that float32 chose in them all

    @property
    def steps(self) -> tuple[Baseline, ...]:
        return (self, *(self.later or ()))


# Each step's baseline, with the outputs that another model gave there.
Runs = Iterable[tuple[Baseline, Mapping[str, Value]]]


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one run of a converted model compares with its baseline."""

    baseline: Baseline
    relative_error: float
    excess: float  # the error as a multiple of what is allowed; +inf where no bound applies
    problem: str | None
    is_finite: bool = True  # whether no output holds NaN or Inf
    has_run: bool = True
    step: int = 0  # the first with a problem, or else the closest call
    top_choice: TopChoice | None = None
    samples: Samples = field(default_factory=dict)

    @classmethod
    def stopped(cls, baseline: Baseline, error: ModelError) -> Outcome:
        """The outcome of a run that failed."""
        return cls(baseline, math.inf, math.inf, str(error), has_run=False)

    @property
    def result(self) -> SetVerification:
        count, first = len(self.baseline.steps), self.step if self.problem else 0
        steps = Steps(
            asked=count, run=count, first=first, shown=self.step, tokens=self.baseline.tokens
        )
        checked = SetVerification(
            relative_error=self.relative_error,
            problem=self.problem,
            steps=None if self.baseline.later is None else steps,
            top_choice=self.top_choice,
        )
        return on_inputs(self.baseline.inputs, checked)


class Verifier:
    """Makes the baselines, and holds converted models to them within one tolerance."""

    def __init__(
        self, job: PreparedJob, tolerance: float, precision: Precision = Precision.FLOAT16
    ) -> None:
        self._job, executor = job, job.executor
        self.backend = executor.backend()
        self._runtime = executor.runtime
        self._tolerance = Tolerance.for_precision(precision, tolerance)
        self.relative_tolerance = self._tolerance.relative

    def calibrate(self, model: Model, inputs: InputSet, calibration: Calibration) -> Baseline:
        """Run a float32 model under `calibration`; `Unfixable` if it makes no baseline."""
        carrier, roles = self._job.carrier, self._job.roles
        steps, choices = list[Baseline](), list[list[int]]()
        while True:
            try:
                outputs = self._outputs(model, inputs, calibration)
            except Unfixable as error:
                step = inputs.step if carrier else None
                raise Unfixable(inputs.with_advice(str(error)), step=step) from error
            steps.append(Baseline(inputs, roles.judged(outputs), roles))
            if carrier is None:
                return steps[0]
            if (choice := carrier.choice(inputs, outputs)) is not None:
                choices.append(choice.tolist())
            if len(steps) == self._job.steps:
                tokens = tuple(zip(*choices, strict=True)) or None
                return replace(steps[0], later=tuple(steps[1:]), tokens=tokens)
            inputs = carrier.following(inputs, outputs)

    def _outputs(
        self, model: Model, inputs: InputSet, calibration: Calibration
    ) -> dict[str, Value]:
        stepper = Stepper(model, inputs.values, self._for_one_run())
        try:
            for event in stepper:
                calibration.watch(event)
        except ModelError as error:
            raise Unfixable(f"the float32 run on {inputs.place} cannot finish: {error}") from error
        calibration.finish(stepper.outputs.values())
        roles = self._job.roles
        for name in roles.leading(roles.judged(stepper.outputs)):
            _require_finite(name, stepper.outputs[name], inputs.place)
        if (node := calibration.first_overflow) is not None:
            # The new model would repeat the overflow, and so agree with a wrong baseline.
            raise Unfixable(
                f"{node!r} overflows on {inputs.place}, and its 16-bit result cannot be lifted (as "
                "in a sequence or a quantiser): fix the float32 original instead"
            )
        outputs = stepper.values
        if not holds_values(roles.judged(outputs).values()):
            raise Unfixable(f"every output is empty on {inputs.place}, so nothing can be checked")
        if inputs.is_empty:
            raise Unfixable(f"the inputs are empty on {inputs.place}, so nothing can be checked")
        return outputs

    def runs(self, model: Model, baseline: Baseline) -> Runs:
        """The strict runs of a model at each step of a baseline."""
        return _followed(lambda values: strict_run(model, values, self._for_one_run()), baseline)

    def verify(self, model: Model, baseline: Baseline) -> Outcome:
        """How the strict runs of a model compare with a baseline."""
        try:
            return self.compare(self.runs(model, baseline), baseline)
        except ModelError as error:
            return Outcome.stopped(baseline, error)

    def verify_plainly(
        self, source: Model | bytes | Path, baselines: Sequence[Baseline]
    ) -> list[Outcome]:
        """How plain runs compare with the baselines; `ModelError` if one cannot be made."""
        whole = self._runtime.open(source)
        return self.jointly([self.compare(_followed(whole, one), one) for one in baselines])

    def verify_each(self, model: Model, baselines: Sequence[Baseline]) -> list[Outcome]:
        """How the strict runs of a model compare with the baselines."""
        return self.jointly([self.verify(model, baseline) for baseline in baselines])

    def jointly(self, outcomes: list[Outcome]) -> list[Outcome]:
        """The outcomes, of which the first fails if they all pass, and yet lose a channel."""
        if not any(outcome.problem for outcome in outcomes):
            for loss in joint_losses([one.samples for one in outcomes], self.relative_tolerance):
                problem = f"output {loss.name!r}: {loss.sentence}"
                return [replace(outcomes[0], problem=problem, excess=math.inf), *outcomes[1:]]
        return outcomes

    def compare(self, runs: Runs, baseline: Baseline) -> Outcome:
        """How a model's runs compare with a baseline. The worst output of any step decides."""
        steps = [self._compare_step(outputs, step) for step, outputs in runs]
        failing = (one for one in steps if one.problem)
        shown = next(failing, None) or max(steps, key=lambda one: one.relative_error)
        when = "" if baseline.later is None else f"at step {shown.step}, "
        return Outcome(
            baseline,
            max(one.relative_error for one in steps),
            max(one.excess for one in steps),
            shown.problem and when + shown.problem,
            all(one.is_finite for one in steps),
            step=shown.step,
            top_choice=summed(one.top_choice for one in steps),
            samples=steps[0].samples,
        )

    def _compare_step(self, outputs: Mapping[str, Value], baseline: Baseline) -> Outcome:
        relative_error, excess, roles = 0.0, 0.0, baseline.roles
        problems = []
        for output, expected in baseline.outputs.items():
            for name, actual, wanted in paired_leaves(output, outputs[output], expected):
                error, over, reason = self._distance(actual, wanted)
                if reason:
                    problems.append(
                        ((output not in roles.state, over), f"output {name!r}: {reason}")
                    )
                relative_error, excess = max(relative_error, error), max(excess, over)
        problem = max(problems, key=itemgetter(0))[1] if problems else None
        judged = (outputs[name] for name in baseline.outputs)
        return Outcome(
            baseline,
            relative_error,
            excess,
            problem,
            is_finite=problem is None or not count_bad(judged).has_issues,
            step=baseline.inputs.step,
            top_choice=TopChoice.of(roles.logits, outputs, baseline.outputs),
            samples={} if baseline.inputs.step else samples_of(outputs, baseline.outputs),
        )

    def _for_one_run(self) -> Backend:
        # Draws repeat only from a backend that is new.
        return _SameDraws(self.backend, self._runtime.backend())

    def _distance(
        self, actual: Array | None, wanted: Array | None
    ) -> tuple[float, float, str | None]:
        if actual is None or wanted is None:
            return math.inf, math.inf, "only one of the two runs gives it"
        agreement = judge(actual, wanted, self._tolerance)
        found, bound = agreement.comparison, self._tolerance.relative
        if found is None or found.mismatched:
            return math.inf, math.inf, agreement.reason
        if found.identical:
            return 0.0, 0.0, None
        element = worst_element(actual, wanted)[0] / self._tolerance.element
        excess = max(found.relative_error / bound if bound else math.inf, element)
        if agreement.has_lost_slice:  # by itself, such a slice has an error of about 1
            excess = max(excess, 1 / min(bound, 0.5) if bound else math.inf)
        return found.relative_error, excess, agreement.reason


def _followed(run: OpenModel, baseline: Baseline) -> Runs:
    """A model's runs on the baseline's tokens. It keeps its own state, so its errors build up."""
    state: dict[str, Value] = {}
    for step in baseline.steps:
        values = {**step.inputs.values, **state}
        outputs = run(values)
        yield step, outputs
        if baseline.later:
            state = carried_state(baseline.roles.carried, values, outputs)


class _SameDraws(WithDraws):
    """Gives random nodes the numbers that they draw in every other run of the same source."""

    def __init__(self, shared: Backend, fresh: Backend) -> None:
        super().__init__(shared)
        self._fresh = fresh

    def draw(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        return self._fresh.run(replace(node, key=source_key(node) or node.key), inputs)


def _require_finite(name: str, held: Held, label: str) -> None:
    if not count_bad([held.value]).has_issues:
        return
    if (summary := SUMMARY[held]).size and summary.finite:
        # Only the Cast back to the declared type spoilt it.
        raise Unfixable(
            f"output {name!r} reaches {figure(summary.largest)} on {label}, which its declared "
            "type cannot hold: export the model with a float32 output"
        )
    raise Unfixable(
        f"output {name!r} has NaN or Inf on {label} in float32 too, so precision is not the "
        "cause: `nanscope trace` finds it"
    )
