"""The graphs that a trace steps, and finding the tensors of one step in them again."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from ...errors import ModelError
from ...execution.backend import Backend
from ...execution.executors import OpenModel
from ...execution.prepared import PreparedJob
from ...execution.stepper import NodeError, Stepper, strict_run
from ...models.inputs import InputSet
from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...onnx.model import Model
from ...tensors.values import Value
from .tracker import TrackedRun, track
from .weights import learnt_tensors, weights

_Named = Sequence[tuple[str, Value]]


@dataclass(frozen=True, slots=True)
class StepValues:
    """The values of one step, by name. A stored tensor is its own only output."""

    node: Node | None  # None if no node computed them
    outputs: _Named
    inputs: _Named = ()
    learnt: _Named = ()  # the weights in the attributes of an `ai.onnx.ml` node


class TracedGraphs(ExitStack):
    """A model, its converted form if one is forecast, and onnxruntime's form of the source.

    Closing it removes the optimised graph, if one was saved.
    """

    def __init__(self, job: PreparedJob, as_dtype: str | None) -> None:
        super().__init__()
        self.job = job
        self.notes: list[str] = []  # of the backends
        self._as_dtype = as_dtype
        self._whole: OpenModel | None = None
        self.traced = self._converted(rounds=True)

    def unrounded(self) -> Model:
        """The traced graph with the source's own weights, for runs in float32."""
        return self._converted(rounds=False)

    def _converted(self, *, rounds: bool) -> Model:
        if self._as_dtype is None:
            return self.job.model
        from ...convert.converter import Converter

        fed = {name for one in self.job.sets for name in one.values}
        return Converter(self.job.model, fed, rounds=rounds).convert(self._as_dtype).model

    def track(self, values: Mapping[str, Value], *, optimised: bool = False) -> TrackedRun:
        """A strict run that follows every NaN and Inf."""
        model, backend = self._graph(optimised)
        roles = self.job.roles
        tracked = track(
            model,
            values,
            backend,
            optimised=optimised,
            unjudged={name for name in model.graph.outputs if not roles.is_judged(name)},
            carried=self.job.carrier.carried if self.job.carrier else (),
        )
        self.notes += [note for note in backend.notes if note not in self.notes]
        return tracked

    def strict_run(self, inputs: InputSet) -> dict[str, Value]:
        """The outputs that `track` gives."""
        return strict_run(self.traced, inputs.values, self.job.executor.backend())

    def plain_run(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """An ordinary run of the source. Its session is kept only if more runs may follow."""
        job = self.job
        whole = self._whole or job.executor.runtime.open(job.model)
        self._whole = whole if job.steps * len(job.sets) > 1 else None
        return whole(values)

    def values_at(self, values: Mapping[str, Value], address: Address) -> StepValues:
        """Run again as far as `address`, unless its tensor is stored."""
        if address.kind is Kind.INPUT:
            return StepValues(None, [(address.key, values[address.key])])
        model, backend = self._graph(address.optimised)
        weight = next((w for w in weights(model) if w.address.identity == address.identity), None)
        if weight is not None and not weight.is_learnt:
            name = weight.node.outputs[0] if weight.node else address.name
            return StepValues(None, [(name, weight.read())])
        learnt = learnt_tensors(weight.node) if weight and weight.node else []
        step, count = None, 0
        steps = Stepper(model, values, backend).steps_at(address)
        # What a node has learnt is checked after its last run, which then stands for it.
        with suppress(*([NodeError] if learnt else [])):
            for step in islice(steps, address.occurrence + 1):  # noqa: B007
                count += 1
        if step is None or (count <= address.occurrence and not learnt):
            if learnt:  # in a branch that was not taken
                return StepValues(None, learnt)
            raise ModelError(
                f"{address.label} did not run: it is not reached, or {model.label} ran another way "
                "this time"
            )
        outputs, inputs = (
            [(name, held.value) for name, held in zip(names, side, strict=False)]
            for names, side in ((step.node.outputs, step.outputs), (step.node.inputs, step.inputs))
        )
        return StepValues(step.node, outputs, inputs, learnt)

    def _graph(self, optimised: bool) -> tuple[Model, Backend]:
        executor = self.job.executor
        if optimised:
            return self._optimised, executor.runtime.backend()
        return self.traced, executor.backend()

    @cached_property
    def _optimised(self) -> Model:
        folder = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        return self.job.executor.runtime.optimised(self.job.model, Path(folder))
