"""Judging a run, and the reference's, against the outputs that the user expects."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from onnx import TensorProto

from ...execution.executors import Executor
from ...models.inputs import InputSet
from ...onnx.model import Model
from ...onnx.weights import stored_tensors
from ...tensors.agreement import Agreement, Precision, Tolerance, judge
from ...tensors.values import paired_leaves
from ...wording import some
from .draws import may_be_random
from .expected import Matched
from .pairs import judge_pair
from .results import Expectation, ExpectedCheck, OutputCheck, SetCheck

_NARROW: dict[int, Precision] = {
    TensorProto.FLOAT16: Precision.FLOAT16,
    TensorProto.BFLOAT16: Precision.BFLOAT16,
}


class ThirdParty:
    """Adds the user's outputs to the results of a model's input sets."""

    def __init__(
        self, model: Model, executor: Executor, tolerance: float | None, *, optimise: bool
    ) -> None:
        self._model, self._executor = model, executor
        self._tolerance, self._optimise = tolerance, optimise

    def compare(self, result: SetCheck, inputs: InputSet, matched: Matched) -> SetCheck:
        """`result`, with each output judged against what is expected of it."""
        checks = {output.name: self._check(output, matched) for output in result.outputs}
        if any(cause.is_wider_arithmetic for cause in result.causes):
            checks = {name: one and replace(one, too_precise=True) for name, one in checks.items()}
        left = [f"{name!r} is the name of no output" for name in matched.unmatched]
        differing = [name for name, one in checks.items() if one and not one.agreement.agrees]
        if differing and may_be_random(self._model):
            for name in self._unsteady(inputs, checks):
                if name in differing:
                    checks[name] = None
                    left.append(f"{name!r} depends on random draws")
        outputs = tuple(replace(output, expected=checks[output.name]) for output in result.outputs)
        if not (left or any(one.expected and one.counts.total_elements for one in outputs)):
            if matched.arrays and checks.keys().isdisjoint(matched.arrays):
                left.append("it holds nothing for the outputs that --outputs names")
            else:
                left.append(f"{some([*map(repr, matched.arrays)]) or 'it'} holds no values")
        expectation = Expectation(
            source=matched.label,
            not_compared=tuple(left),
            runner="the reference" if self._executor.provider.is_reference else "onnxruntime",
        )
        warnings = (*result.warnings, *matched.notes)
        return replace(result, outputs=outputs, expectation=expectation, warnings=warnings)

    def _check(self, output: OutputCheck, matched: Matched) -> ExpectedCheck | None:
        wanted = matched.arrays.get(output.name)
        floor = Tolerance.for_precision(Precision.of(wanted), self._tolerance)
        own = output.tolerance or Tolerance.for_precision(self._precision, self._tolerance)
        tolerance = max(own, floor, key=lambda one: one.relative)
        has_reference = output.agreement is not None
        if misfit := matched.misfits.get(output.name):
            gap = Agreement(None, misfit)
            return ExpectedCheck(
                gap, gap if has_reference and not output.reason else None, tolerance
            )
        if wanted is None or output.value is None:
            return None
        reference = None
        if has_reference and output.reference is not None:
            reference = judge(output.reference, wanted, tolerance)
        return ExpectedCheck(judge(output.value, wanted, tolerance), reference, tolerance, wanted)

    def _unsteady(self, inputs: InputSet, checks: dict[str, ExpectedCheck | None]) -> list[str]:
        """The compared arrays that change from one run to the next."""
        whole = self._executor.open(self._model, optimise=self._optimise)
        first = whole(inputs.values)
        if self._executor.provider.is_reference:  # each of its runs draws the same
            whole = replace(self._executor, seed=self._executor.seed + 1).open(self._model)
        second = whole(inputs.values)
        pairs = (pair for name in first for pair in paired_leaves(name, first[name], second[name]))
        return [
            pair.name
            for pair in pairs
            if (check := checks.get(pair.name)) and not judge_pair(pair, check.tolerance).agrees
        ]

    @cached_property
    def _precision(self) -> Precision:
        """The coarsest float in the model, for outputs that the reference did not trace."""
        proto = self._model.proto
        types = {tensor.data_type for tensor in stored_tensors(proto)}
        types |= {
            one.type.tensor_type.elem_type for one in (*proto.graph.input, *proto.graph.output)
        }
        nodes = (node for graph in self._model.graph.walk() for node in graph.nodes)
        types |= {node.attribute("to") for node in nodes if node.standard_op == "Cast"}
        return max((_NARROW[kind] for kind in types & _NARROW.keys()), default=Precision.FULL)
