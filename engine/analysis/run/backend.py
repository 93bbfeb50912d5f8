"""The backend of a reference run: the reference, helped by onnxruntime where it must be."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ...execution.backend import UnsupportedNode, is_random
from ...execution.executors import Executor
from ...execution.fallback import reference_backend
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...reports.sets import NodeFinding
from ...tensors.values import Value
from ...wording import first_line
from .alternatives import has_several_answers, is_as_right


class CheckBackend:
    """Computes nodes with the reference, and holds onnxruntime's backend as `tested`.

    onnxruntime's answer is taken in three cases: for random draws, so that both sides share them;
    where several answers are right; and for a node that the reference cannot compute, so that later
    nodes can still be checked. Such a node is listed in `unchecked`.
    """

    follows_specification = True

    def __init__(self, executor: Executor) -> None:
        self.reference = reference_backend(executor.seed)
        self.tested = executor.backend(fallback=False)
        self.notes = self.reference.notes
        self.unchecked: dict[str, NodeFinding] = {}
        self.borrowed: set[str] = set()  # the keys of the nodes that onnxruntime ran for it

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of one node, from whichever of the two is to give them."""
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
        """List a node as unchecked. Its first reason stands."""
        self.unchecked.setdefault(node.key, NodeFinding(node.address, reason))
