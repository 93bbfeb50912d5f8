"""Recomputing what both executors make of one node, since the report keeps only its errors."""

from __future__ import annotations

from itertools import islice

from nanscope.engine.analysis.run.backend import Executors
from nanscope.engine.analysis.run.pairs import badness, judge_pair
from nanscope.engine.analysis.run.results import NodeCheck
from nanscope.engine.errors import ModelError
from nanscope.engine.execution import activity
from nanscope.engine.execution.backend import is_random
from nanscope.engine.execution.events import Step
from nanscope.engine.execution.stepper import Stepper
from nanscope.engine.models.inputs import input_sets
from nanscope.engine.models.job import Job
from nanscope.engine.models.providers import resolve_provider
from nanscope.engine.onnx.model import load_model
from nanscope.engine.tensors.agreement import Precision, Tolerance
from nanscope.engine.tensors.values import Pair, paired_leaves


def node_tensors(job: Job, set_index: int, check: NodeCheck, *, tf32: bool = False) -> Pair:
    """The node's worst output, as onnxruntime and the reference compute it from the same inputs."""
    model = load_model(job.model, job.policy)
    executors = Executors(resolve_provider(job.provider, tf32=tf32), job.seed)
    stepper = Stepper(model, input_sets(model, job)[set_index].values, executors)
    steps = (e for e in stepper if isinstance(e, Step) and e.node.key == check.key)
    with activity.stage("reference run"):
        step = next(islice(steps, check.execution, None), None)
    if step is None or step.node.name != check.name:
        raise ModelError(f"{check.name} no longer runs: the model or its inputs have changed")
    node, inputs = step.node, [held.value for held in step.inputs]
    expected = [held.value for held in step.outputs]
    ours = expected if is_random(node, inputs) else executors.tested.run(node, inputs)
    sides = zip(node.outputs, ours, expected, strict=False)
    pairs = [pair for name, a, b in sides if name for pair in paired_leaves(name, a, b)]
    if not pairs:
        raise ModelError(f"{check.name} gives no tensor")
    tolerance = Tolerance.for_precision(Precision.FULL, check.tolerance)
    return max(pairs, key=lambda pair: badness(judge_pair(pair, tolerance)))
