"""The two backend of a check, and the backend that carries a reference run to its end."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ...execution.backend import UnsupportedNode, first_line, is_random
from ...execution.executors import Executor
from ...execution.fallback import reference_backend
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.values import Value
from .alternatives import has_several_answers, is_as_right
from .results import Finding


class CheckBackend:
    """As a backend, it is the reference, except where onnxruntime stands in.

    It makes the random draws, so that both sides share them. It chooses among answers that are
    all right. And it runs a node that the reference cannot compute, so that later nodes can still
    be checked; that node is listed in `unchecked`.
    """

    follows_specification = True

    def __init__(self, executor: Executor) -> None:
        self.reference = reference_backend(executor.seed)
        self.tested = executor.backend(fallback=False)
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
        if random or has_several_answers(node):
            with suppress(UnsupportedNode):
                chosen = self.tested.run(node, inputs)
                if random or is_as_right(node, inputs, chosen, outputs):
                    return chosen
        return outputs

    def give_up(self, node: Node, reason: str) -> None:
        self.unchecked.setdefault(node.key, Finding(node.address, reason))
