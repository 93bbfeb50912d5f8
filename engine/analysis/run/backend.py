"""The two executors of a check, and the backend that carries a reference run to its end."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from nanscope.engine.analysis.run.alternatives import has_latitude, is_as_right
from nanscope.engine.analysis.run.results import Finding
from nanscope.engine.execution.backend import Backend, UnsupportedNode, first_line, is_random
from nanscope.engine.execution.backends import reference_backend
from nanscope.engine.execution.onnxruntime_backend import OnnxRuntimeBackend
from nanscope.engine.models.providers import Provider
from nanscope.engine.onnx.graph import Node
from nanscope.engine.onnx.traits import Trait
from nanscope.engine.tensors.values import Value


class Executors:
    """As a backend, it is the reference, except where onnxruntime stands in.

    It makes the random draws, so that both sides share them. It chooses among answers that are
    all right. And it runs a node that the reference cannot compute, so that later nodes can still
    be checked; that node is listed in `unchecked`.
    """

    name = "reference"

    def __init__(self, provider: Provider, seed: int) -> None:
        self.reference = reference_backend(seed)
        self.tested: Backend = OnnxRuntimeBackend(provider, seed=seed)
        self.notes = self.reference.notes
        self.unchecked: dict[str, Finding] = {}
        self.borrowed: set[str] = set()  # the keys of the nodes that onnxruntime ran for it

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        try:
            outputs = self.reference.run(node, inputs)
        except UnsupportedNode as error:
            self.give_up(node, first_line(error))
            self.borrowed.add(node.key)
            return self.tested.run(node, inputs)
        random = is_random(node, inputs)
        if node.has(Trait.SAMPLER):
            self.borrowed.add(node.key)
        if random or has_latitude(node):
            with suppress(UnsupportedNode):
                chosen = self.tested.run(node, inputs)
                if random or is_as_right(node, inputs, chosen, outputs):
                    return chosen
        return outputs

    def give_up(self, node: Node, reason: str) -> None:
        finding = Finding(name=node.name, op_type=node.op_type, reason=reason)
        self.unchecked.setdefault(node.key, finding)
