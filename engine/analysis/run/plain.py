"""The run under test, and where its nodes were placed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from nanscope.engine.analysis.run.results import Finding
from nanscope.engine.errors import ModelError
from nanscope.engine.execution import activity
from nanscope.engine.execution.backends import reference_backend
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models import cuda
from nanscope.engine.models.axes import format_dims
from nanscope.engine.models.inputs import InputSet
from nanscope.engine.models.providers import Provider, runtime, seed_next_session
from nanscope.engine.models.session import named_outputs, open_session
from nanscope.engine.onnx.model import Model
from nanscope.engine.tensors.values import Value
from nanscope.engine.wording import some

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions


def run_all(
    model: Model, sets: Sequence[InputSet], provider: Provider, seed: int
) -> tuple[list[dict[str, Value]], tuple[Finding, ...]]:
    """The outputs for each set, and the nodes that fell from CUDA to the CPU.

    One session serves all sets, and is gone before the reference needs the memory.
    """
    if provider.is_reference:
        with activity.stage("reference run"):
            return _each(sets, lambda one: strict_run(model, one, reference_backend(seed))), ()
    with activity.stage("plain run"):
        options = recording_placement() if provider.is_cuda else None
        seed_next_session(seed)
        session = open_session(model, provider, options=options)
        outputs = _each(sets, partial(named_outputs, session))
        return outputs, nodes_off_cuda(session) if provider.is_cuda else ()


def _each(
    sets: Sequence[InputSet], run: Callable[[dict[str, Value]], dict[str, Value]]
) -> list[dict[str, Value]]:
    """A failure says which set it met, and whether a guess of ours may be at fault."""
    outputs = []
    for one in sets:
        try:
            outputs.append(run(one.values))
        except ModelError as error:
            label = f"{one.label}: " if len(sets) > 1 else ""
            raise ModelError(f"{label}{error}{_guesses(one)}") from error
    return outputs


def _guesses(inputs: InputSet) -> str:
    if not inputs.generated:
        return ""
    shapes = [
        f"{name} {format_dims(getattr(inputs.values[name], 'shape', None))}"
        for name in inputs.generated
    ]
    return f"; generated inputs may not suit the model ({some(shapes)}): use --dim or --inputs"


def recording_placement() -> SessionOptions:
    options = runtime().SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def nodes_off_cuda(session: InferenceSession) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            name=node.name or node.op_type, op_type=node.op_type, reason=f"ran on {part.ep_name}"
        )
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != cuda.EXECUTION_PROVIDER
        for node in part.get_nodes()
    )
