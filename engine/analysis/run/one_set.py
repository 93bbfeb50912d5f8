"""The check of one input set."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...errors import ModelError
from ...execution import activity
from ...execution.executors import Executor
from ...execution.prepared import on_inputs, unjudged_warnings
from ...models.inputs import InputSet
from ...models.outputs import OutputRoles
from ...models.signature import read_signature
from ...models.validation import dtype_name, output_warnings
from ...onnx.model import Model
from ...onnx.traits import Trait
from ...reports.base import Verdict
from ...reports.sets import NodeFinding
from ...reports.steps import TopChoice
from ...tensors.agreement import Agreement, Tolerance
from ...tensors.values import Pair, Value, count_bad, holds_values, leaves, paired_leaves
from ...wording import counted
from .difference import Difference
from .draws import may_be_random, with_draws_as_inputs
from .explanation import Diagnosis, explain
from .nodes import Evidence
from .pairs import judge_pair
from .reference_run import ReferenceRun
from .results import NodeCheck, OutputCheck, SetCheck


@dataclass(frozen=True, slots=True)
class Checker:
    """Checks the outputs of plain runs, one input set at a time."""

    model: Model
    executor: Executor
    tolerance: float | None
    every_node: bool
    optimise: bool = True  # false for a model that runs only without
    roles: OutputRoles = field(default_factory=OutputRoles)

    def describe(self, inputs: InputSet, plain: Mapping[str, Value]) -> SetCheck:
        """The result of a plain run that is not compared with the reference."""
        signature = read_signature(self.model.proto.graph)
        warnings = list(output_warnings(signature, plain, inputs.bindings))
        warnings += unjudged_warnings(self.roles, plain)
        plain = self._judged(plain)
        state = (name for name in plain if name in self.roles.state)
        if not holds_values(plain.values()):
            warnings.append("the outputs hold no values")
        result = SetCheck(
            input_shapes=tuple(
                (name, v.shape) for name, v in inputs.values.items() if isinstance(v, np.ndarray)
            ),
            sizes=tuple((name, bound.size) for name, bound in inputs.bindings.items()),
            outputs=_outputs(plain, {}, {}),
            state=frozenset(leaf for name in state for leaf, _ in leaves(name, plain[name])),
            warnings=tuple(warnings),
        )
        return on_inputs(inputs, result)

    def check(
        self, inputs: InputSet, plain: Mapping[str, Value]
    ) -> tuple[SetCheck, Evidence | None]:
        """The result of a plain run against the reference, and its first divergent node.

        The outputs are compared first. Only if they differ, or on request, is each node.
        """
        result = self.describe(inputs, plain)
        is_finite = result.verdict is not Verdict.NON_FINITE
        model, values = self.model, inputs.values
        run = self._reference(values, every_node=self.every_node or may_be_random(model))
        shared = with_draws_as_inputs(model, run.draws) if run.draws and run.outputs else None
        if shared is not None:
            given = {**values, **(run.draws or {})}
            with activity.stage("plain run with shared draws"):
                again = self.executor.open(shared, optimise=self.optimise)(given)
            # Other draws might not give the NaN that this run gave, so keep a run that has one.
            if is_finite or count_bad(self._judged(again).values()).has_issues:
                model, values, plain = shared, given, again
        plain = self._judged(plain)
        tolerances = self.roles.judged(run.tolerances(with_random=model is not self.model))
        outputs = _outputs(plain, run.values, tolerances, run.borrowed)
        differs = any(output.reason for output in outputs)
        if (differs or run.random_nodes or not run.outputs) and not run.every_node:
            run = self._reference(inputs.values, every_node=True)
        usual, half_sums = tolerances, run.judge.half_sums
        if differs:
            tolerances = half_sums.widened(usual)
            outputs = _outputs(plain, run.values, tolerances, run.borrowed)
            differs = any(output.reason for output in outputs)

        found = Diagnosis(list(run.judge.divergences), run.judge.evidence)
        explanations = [f"At {node!r}, {cure.advice}" for cure, node in run.judge.cures.items()]
        if differs:
            difference = Difference(
                model=model,
                source=self.model,
                optimised=self.optimise,
                values=values,
                executor=self.executor,
                plain=plain,
                expected=run.values,
                tolerances=tolerances,
                precision=max(map(run.precision, tolerances)),
            )
            try:
                with activity.stage("search for the cause"):
                    explain(difference, found)
            except ModelError as error:
                explanations.append(f"The search for the cause stopped: {error}")
        explanations += (line for lines in (found.lines, *found.causes.values()) for line in lines)
        if self.executor.provider.tf32 and (differs or run.judge.divergences):
            explanations.append("TF32 is on: CUDA multiplies float32 with 10 bits of mantissa.")
        skipped = run.branches.warnings() if run.outputs else []  # a run that stopped says so
        allowed = half_sums.remarks(usual, tolerances)
        own = {name: run.values[name] for name in tolerances.keys() - run.borrowed}
        checked = replace(
            result,
            outputs=outputs,
            top_choice=TopChoice.of(self.roles.logits, plain, own),
            checked=True,
            nodes=tuple(_marked(run.judge.checks.values(), found.divergences)),
            divergences=tuple(found.divergences),
            unchecked=tuple(run.backend.unchecked.values()),
            causes=tuple(found.causes),
            optimiser=found.optimiser,
            makes_bad=found.makes_bad,
            hidden_overflow=None if found.overflow is None else found.overflow.address.label,
            explanations=(*explanations, *_remarks(run, shared=model is not self.model)),
            warnings=(*result.warnings, *run.backend.notes, *skipped, *allowed),
        )
        if not is_finite and not checked.is_spoilt_by_runtime:
            hint = "`nanscope trace` finds where the NaN and Inf are born."
            checked = replace(checked, explanations=(*checked.explanations, hint))
        return checked, found.evidence

    def _judged(self, outputs: Mapping[str, Value]) -> dict[str, Value]:
        """The outputs to judge, with state last."""
        return {name: outputs[name] for name in self.roles.leading(self.roles.judged(outputs))}

    def _reference(self, values: Mapping[str, Value], *, every_node: bool) -> ReferenceRun:
        run = ReferenceRun(self.model, self.executor, self.tolerance, every_node=every_node)
        return run.run(values)


def _marked(nodes: Iterable[NodeCheck], divergences: Iterable[NodeFinding]) -> Iterator[NodeCheck]:
    """The checks, with the nodes that passed their own but were blamed afterwards."""
    reasons = {one.address.key: one.reason for one in divergences}
    return (replace(one, reason=one.reason or reasons.get(one.address.key)) for one in nodes)


def _outputs(
    plain: Mapping[str, Value],
    expected: Mapping[str, Value],
    tolerances: Mapping[str, Tolerance],
    borrowed: Container[str] = (),
) -> tuple[OutputCheck, ...]:
    checks = []
    for name, value in plain.items():
        tolerance = tolerances.get(name)
        pairs = list(paired_leaves(name, value, expected[name] if tolerance else None))
        # An empty sequence or optional is shown as a tensor without values.
        nothing = np.empty(0, np.float32)
        for pair in pairs or [Pair(name, nothing, nothing)]:
            agreement = judge_pair(pair, tolerance) if tolerance else None
            if name in borrowed and agreement is not None and agreement.reason is None:
                checks.append(_output(pair, None, None))  # onnxruntime only matched itself
            else:
                checks.append(_output(pair, agreement, tolerance))
    return tuple(checks)


def _output(pair: Pair, agreement: Agreement | None, tolerance: Tolerance | None) -> OutputCheck:
    value = pair.value
    return OutputCheck(
        name=pair.name,
        dtype="absent" if value is None else dtype_name(value),
        shape=() if value is None else value.shape,
        counts=count_bad([value]),
        agreement=agreement,
        tolerance=tolerance,
        value=value,
        reference=pair.reference if tolerance else None,
    )


def _remarks(run: ReferenceRun, *, shared: bool) -> Iterator[str]:
    if run.random_nodes:
        first = next(iter(run.random_nodes.values()))
        rest = "" if shared else " Outputs that depend on the draws were not compared as a whole."
        samplers = [node for node in run.random_nodes.values() if node.has(Trait.SAMPLER)]
        if shared and samplers:
            rest = f" Outputs that depend on {samplers[0]!r} were not compared as a whole."
        yield (
            f"The model has {counted(len(run.random_nodes), 'random node')}, such as {first!r}, "
            f"so it was judged node by node, with the draws shared.{rest}"
        )
