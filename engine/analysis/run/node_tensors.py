"""One node's outputs on both executors, and its inputs, computed again for a heatmap."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from itertools import islice

import numpy as np

from ...errors import ModelError
from ...execution import activity
from ...execution.backend import is_random
from ...execution.events import Loaded, Returned, Step
from ...execution.prepared import prepare
from ...execution.stepper import Stepper
from ...onnx.address import Address, Kind
from ...onnx.model import Model
from ...reports.tensors import Fetched
from ...tensors.agreement import Precision, Tolerance
from ...tensors.values import Value, leaves
from .backend import CheckBackend
from .command import RunCommand
from .pairs import judge_pair, output_pairs


def node_tensors(command: RunCommand, address: Address, set_index: int) -> list[Fetched]:
    """A node's outputs, worst first, as both executors compute them from the inputs that follow."""
    job = prepare(command.job)
    backend = CheckBackend(job.executor)
    whole = cache(lambda: job.executor.open(job.model, optimise=command.optimise))
    values = job.inputs_at(set_index, command.shown_steps, lambda one: whole()(one.values)).values
    stepper = Stepper(job.model, values, backend)
    with activity.stage("reference run"):
        if address.kind is not Kind.NODE:
            return _alone(address.name, _given(job.model, values, stepper, address))
        step = next(islice(stepper.steps_at(address), address.occurrence, None), None)
    if step is None or step.node.name != address.name:
        raise ModelError(
            f"{address.label} did not run: it is not reached, or the model has changed"
        )
    node, inputs = step.node, [held.value for held in step.inputs]
    expected = [held.value for held in step.outputs]
    if isinstance(step, Returned) or node.is_constant:  # no kernel computes these
        named = zip(node.outputs, expected, strict=False)
        outputs = [one for name, value in named for one in _alone(name, value)]
    else:
        outputs = _on_both(step, backend, command.tolerance)
    if not outputs:
        raise ModelError(f"{address.label} gives no tensor")
    read = dict(zip(node.inputs, inputs, strict=True)).items()
    return outputs + [one for name, value in read for one in _alone(name, value, is_input=True)]


def _on_both(step: Step, backend: CheckBackend, relative: float | None) -> list[Fetched]:
    inputs, expected = ([held.value for held in side] for side in (step.inputs, step.outputs))
    actual = expected if is_random(step.node, inputs) else backend.tested.run(step.node, inputs)
    pairs = [pair for _, pair in output_pairs(step.node, actual, expected)]
    tolerance = Tolerance.for_precision(Precision.FULL, relative)
    pairs.sort(key=lambda pair: judge_pair(pair, tolerance).badness(), reverse=True)
    return [Fetched(*pair) for pair in pairs]


def _given(model: Model, values: Mapping[str, Value], stepper: Stepper, address: Address) -> Value:
    """An input or a weight. Only for a weight in a subgraph does the model have to run."""
    if address.key in values:
        return values[address.key]
    if not address.within and address.key in model.graph.weights:
        return model.read(model.graph.weights[address.key])
    for event in stepper:
        if isinstance(event, Loaded) and event.address.identity == address.identity:
            return event.held.value
    raise ModelError(f"{address.label} is not read on these inputs")


def _alone(name: str, value: Value, *, is_input: bool = False) -> list[Fetched]:
    """The arrays of a value that has nothing to be compared with."""
    # Copied, since a weight may be a map of a file.
    return [Fetched(leaf, np.array(x), is_input=is_input) for leaf, x in leaves(name, value)]
