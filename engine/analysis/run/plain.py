"""The run under test, and where its nodes were placed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from nanscope.engine.analysis.run.report import Finding
from nanscope.engine.execution import activity
from nanscope.engine.execution.backends import reference_backend
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models import cuda
from nanscope.engine.models.inputs import InputSet
from nanscope.engine.models.job import Value
from nanscope.engine.models.model import Model
from nanscope.engine.models.providers import Provider, runtime
from nanscope.engine.models.session import named_outputs, open_session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions


def run_all(
    model: Model, sets: Sequence[InputSet], provider: Provider
) -> tuple[list[dict[str, Value]], tuple[Finding, ...]]:
    """The outputs for each set, and the nodes that fell from CUDA to the CPU.

    One session serves all sets, and is gone before the reference needs the memory.
    """
    if provider.is_reference:
        with activity.stage("reference run"):
            return [strict_run(model, one.values, reference_backend()) for one in sets], ()
    with activity.stage("plain run"):
        options = recording_placement() if provider.is_cuda else None
        session = open_session(model, provider, options=options)
        outputs = [named_outputs(session, one.values) for one in sets]
        return outputs, nodes_off_cuda(session) if provider.is_cuda else ()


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
