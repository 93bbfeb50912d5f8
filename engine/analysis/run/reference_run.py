"""The strict run of the reference, with all that the check learns along the way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from ...execution import activity
from ...execution.backend import is_random
from ...execution.branches import Branches
from ...execution.events import Entered, Held, Step
from ...execution.executors import Executor
from ...execution.lineage import ANCESTRY, Lineage
from ...execution.stepper import NodeError, Stepper
from ...models.providers import ResourceError
from ...onnx.graph import Node
from ...onnx.model import Model
from ...tensors.agreement import Precision, Tolerance
from ...tensors.values import Value
from .backend import CheckBackend
from .draws import draws_of
from .half_sums import HalfSums
from .nodes import NodeJudge


class ReferenceRun:
    """One strict run of the reference, and what it has found: outputs, draws and node checks."""

    def __init__(
        self, model: Model, executor: Executor, tolerance: float | None, *, every_node: bool
    ) -> None:
        self.backend = CheckBackend(executor)
        # The probe has an executor of its own, so that its nodes are in no report.
        half_sums = HalfSums(replace(executor).backend(fallback=False))
        self.judge = NodeJudge(self.backend, half_sums, tolerance)
        self.every_node = every_node
        self.outputs: dict[str, Held] = {}
        self.random_nodes: dict[str, Node] = {}
        self.draws: dict[str, Value] | None = {}  # None once one is made inside a subgraph or call
        self.branches = Branches(model.graph)
        self._model = model
        self._tolerance = tolerance

    def run(self, values: Mapping[str, Value]) -> Self:
        """Step the model, once. `outputs` stays empty if neither executor gets past some node."""
        self.judge.enter(self._model.graph)
        with activity.stage("check node by node" if self.every_node else "reference run"):
            self._run(Stepper(self._model, values, self.backend))
        return self

    @property
    def values(self) -> dict[str, Value]:
        return {name: held.value for name, held in self.outputs.items()}

    @property
    def borrowed(self) -> set[str]:
        """The outputs that onnxruntime helped to compute, which therefore prove nothing."""
        return {name for name, held in self.outputs.items() if ANCESTRY[held].borrowed}

    def precision(self, output: str) -> Precision:
        """The coarsest arithmetic on the way to an output."""
        return ANCESTRY[self.outputs[output]].precision

    def tolerances(self, *, with_random: bool) -> dict[str, Tolerance]:
        """The tolerance of each output that can be compared."""
        found = {}
        for name, held in self.outputs.items():
            precision, random, _ = ANCESTRY[held]
            if random:  # the nodes are the judge; the whole output only backs them up
                precision = max(precision, Precision.FLOAT16)
            if with_random or not random:
                found[name] = Tolerance.for_precision(precision, self._tolerance)
        return found

    def _run(self, stepper: Stepper) -> None:
        lineage = Lineage(self.backend.borrowed)
        try:
            for event in stepper:
                lineage.watch(event)
                if isinstance(event, Step):
                    self._step(event)
                elif isinstance(event, Entered):
                    self.branches.enter(event.graph)
                    self.judge.enter(event.graph)
                del event  # or its inputs would stay alive through the next node
        except NodeError as error:
            if isinstance(error.__cause__, MemoryError | ResourceError):
                raise
            self.backend.unchecked.pop(error.node.key, None)
            reason = f"the check stopped here, before all later nodes: {error.reason}"
            self.backend.give_up(error.node, reason)
        self.outputs = stepper.outputs

    def _step(self, step: Step) -> None:
        inputs = [held.value for held in step.inputs]
        if is_random(step.node, inputs):
            self.random_nodes[step.node.key] = step.node
            if step.place.within:
                self.draws = None
            elif self.draws is not None:
                self.draws |= draws_of(step.node, inputs, [held.value for held in step.outputs])
        if self.every_node:
            self.judge.watch(step)
