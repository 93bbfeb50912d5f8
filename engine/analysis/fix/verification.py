"""The float32 runs that are the baseline, and the strict and plain runs that are held to it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...convert.marks import source_key
from ...errors import ModelError
from ...execution.backend import Backend, WithDraws
from ...execution.events import Held
from ...execution.executors import Executor
from ...execution.prepared import on_inputs
from ...execution.stepper import Stepper, strict_run
from ...models.inputs import InputSet
from ...onnx.graph import Node
from ...onnx.model import Model
from ...tensors.agreement import Precision, Tolerance, judge, worst_element
from ...tensors.dtypes import Array
from ...tensors.values import Value, count_bad, holds_values, paired_leaves
from ...wording import figure
from .calibration import SUMMARY, Calibration
from .results import SetVerification


class Unfixable(Exception):
    """The fix ends `failed`. The message is the report's headline."""


@dataclass(frozen=True, slots=True)
class Baseline:
    """An input set, and the outputs of its float32 run."""

    inputs: InputSet
    outputs: Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one run of a converted model compares with its baseline."""

    baseline: Baseline
    relative_error: float
    excess: float  # the error as a multiple of what is allowed; +inf where no bound applies
    problem: str | None
    is_finite: bool = True  # whether no output holds NaN or Inf
    has_run: bool = True

    @classmethod
    def stopped(cls, baseline: Baseline, error: ModelError) -> Outcome:
        """The outcome of a run that failed."""
        return cls(baseline, math.inf, math.inf, str(error), has_run=False)

    @property
    def result(self) -> SetVerification:
        checked = SetVerification(relative_error=self.relative_error, problem=self.problem)
        return on_inputs(self.baseline.inputs, checked)


class Verifier:
    """Makes the baselines, and holds converted models to them within one tolerance."""

    def __init__(
        self, executor: Executor, tolerance: float, precision: Precision = Precision.FLOAT16
    ) -> None:
        self.backend = executor.backend()
        self._runtime = executor.runtime
        self._tolerance = Tolerance.for_precision(precision, tolerance)
        self.relative_tolerance = self._tolerance.relative

    def calibrate(self, model: Model, inputs: InputSet, calibration: Calibration) -> Baseline:
        """Run a float32 model under `calibration`; `Unfixable` if it makes no baseline."""
        try:
            return self._baseline(model, inputs, calibration)
        except Unfixable as error:
            raise Unfixable(inputs.with_advice(str(error))) from error

    def _baseline(self, model: Model, inputs: InputSet, calibration: Calibration) -> Baseline:
        stepper = Stepper(model, inputs.values, self._for_one_run())
        try:
            for event in stepper:
                calibration.watch(event)
        except ModelError as error:
            raise Unfixable(f"the float32 run on {inputs.label} cannot finish: {error}") from error
        calibration.finish(stepper.outputs.values())
        for name, held in stepper.outputs.items():
            _require_finite(name, held, inputs.label)
        if (node := calibration.first_overflow) is not None:
            # The new model would repeat the overflow, and so agree with a wrong baseline.
            raise Unfixable(
                f"{node!r} overflows on {inputs.label}, and its 16-bit result cannot be lifted (as "
                "in a sequence or a quantiser): fix the float32 original instead"
            )
        outputs = stepper.values
        if not holds_values(outputs.values()):
            raise Unfixable(f"every output is empty on {inputs.label}, so nothing can be checked")
        if inputs.is_empty:
            raise Unfixable(f"the inputs are empty on {inputs.label}, so nothing can be checked")
        return Baseline(inputs, outputs)

    def run(self, model: Model, inputs: InputSet) -> Mapping[str, Value]:
        """The outputs of a strict run."""
        return strict_run(model, inputs.values, self._for_one_run())

    def verify(self, model: Model, baseline: Baseline) -> Outcome:
        """How a strict run of a model compares with a baseline."""
        try:
            outputs = self.run(model, baseline.inputs)
        except ModelError as error:
            return Outcome.stopped(baseline, error)
        return self.compare(outputs, baseline)

    def verify_plainly(
        self, source: Model | bytes | Path, baselines: Sequence[Baseline]
    ) -> list[Outcome]:
        """How plain runs compare with the baselines; `ModelError` if one cannot be made."""
        whole = self._runtime.open(source)
        return [self.compare(whole(one.inputs.values), one) for one in baselines]

    def compare(self, outputs: Mapping[str, Value], baseline: Baseline) -> Outcome:
        """How a run's outputs compare with a baseline. The worst output decides."""
        relative_error, excess, problem = 0.0, 0.0, None
        for output, expected in baseline.outputs.items():
            for name, actual, wanted in paired_leaves(output, outputs[output], expected):
                error, over, reason = self._distance(actual, wanted)
                if reason and (problem is None or over > excess):
                    problem = f"output {name!r}: {reason}"
                relative_error, excess = max(relative_error, error), max(excess, over)
        is_finite = problem is None or not count_bad(outputs.values()).has_issues
        return Outcome(baseline, relative_error, excess, problem, is_finite)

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
