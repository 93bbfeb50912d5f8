"""One node's outputs on both executors, computed again for a heatmap."""

from __future__ import annotations

from functools import cache
from itertools import islice

from ...errors import ModelError
from ...execution import activity
from ...execution.backend import is_random
from ...execution.prepared import prepare
from ...execution.stepper import Stepper
from ...onnx.address import Address
from ...reports.tensors import Fetched
from ...tensors.agreement import Precision, Tolerance
from .backend import CheckBackend
from .command import RunCommand
from .pairs import judge_pair, output_pairs


def node_tensors(command: RunCommand, address: Address, set_index: int) -> list[Fetched]:
    """A node's outputs, worst first, as both executors compute them from the same inputs."""
    job = prepare(command.job)
    backend = CheckBackend(job.executor)
    whole = cache(lambda: job.executor.open(job.model, optimise=command.optimise))
    given = job.inputs_at(set_index, command.shown_steps, lambda one: whole()(one.values))
    steps = Stepper(job.model, given.values, backend).steps_at(address)
    with activity.stage("reference run"):
        step = next(islice(steps, address.occurrence, None), None)
    if step is None or step.node.name != address.name:
        raise ModelError(f"{address.label} no longer runs: the model or its inputs have changed")
    node, inputs = step.node, [held.value for held in step.inputs]
    expected = [held.value for held in step.outputs]
    actual = expected if is_random(node, inputs) else backend.tested.run(node, inputs)
    pairs = [pair for _, pair in output_pairs(node, actual, expected)]
    if not pairs:
        raise ModelError(f"{address.label} gives no tensor")
    tolerance = Tolerance.for_precision(Precision.FULL, command.tolerance)
    pairs.sort(key=lambda pair: judge_pair(pair, tolerance).badness(), reverse=True)
    return [Fetched(*pair) for pair in pairs]
