"""Finds the tensors of one step again, since a trace keeps only statistics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nanscope.engine.analysis.trace.results import Kind, Site
from nanscope.engine.analysis.trace.tracker import site_of
from nanscope.engine.analysis.trace.unvisited import Coverage
from nanscope.engine.errors import ModelError
from nanscope.engine.execution.backend import Backend
from nanscope.engine.execution.events import Loaded, Step
from nanscope.engine.execution.stepper import Stepper
from nanscope.engine.onnx.graph import Node
from nanscope.engine.onnx.model import Model
from nanscope.engine.tensors.values import Value


@dataclass(frozen=True, slots=True)
class Probed:
    node: Node | None  # None for an input or an initializer, which is its own only output
    inputs: list[tuple[str, Value]]
    outputs: list[tuple[str, Value]]


def probe(model: Model, values: Mapping[str, Value], backend: Backend, site: Site) -> Probed:
    """Run the model as far as `site`. The backend must be fresh, for the same random draws."""
    if site.kind is Kind.INPUT:
        return Probed(None, [], [(site.key, values[site.key])])
    for weight in Coverage(model).weights():
        if (weight.kind, weight.key) == (site.kind, site.key):
            name = weight.node.outputs[0] if weight.node else weight.name
            return Probed(weight.node, [], [(name, weight.read())])
    to_skip = site.occurrence
    for event in Stepper(model, values, backend):
        if isinstance(event, Step | Loaded) and site_of(event) == (site.kind, site.key):
            if not to_skip and isinstance(event, Step):
                node = event.node
                inputs = [
                    (n, held.value) for n, held in zip(node.inputs, event.inputs, strict=True)
                ]
                outputs = [(n, h.value) for n, h in zip(node.outputs, event.outputs, strict=False)]
                return Probed(node, inputs, outputs)
            to_skip -= 1
    raise ModelError(f"{model.label} ran another way this time: trace it again")
