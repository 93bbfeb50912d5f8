"""A backend computes one node at a time, which is all that the stepper needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from ..errors import ModelError
from ..onnx.graph import Node
from ..onnx.traits import Trait
from ..tensors.values import Value


class UnsupportedNode(ModelError):
    """A backend has no way to compute this node; the message says why."""


class Backend(Protocol):
    """Computes single nodes: with onnxruntime, with the reference, or with a mix of them."""

    follows_specification: bool  # in control flow, where onnxruntime departs from it
    notes: list[str]  # what the user should know about how nodes were computed

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """One value for each of `node.outputs`. Absent inputs are None; none may be changed."""
        ...


class WithDraws(ABC):
    """A backend that leaves all to another one, except for the draws of random nodes."""

    def __init__(self, backend: Backend) -> None:
        self.follows_specification = backend.follows_specification
        self.notes = backend.notes
        self._backend = backend

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        return (self.draw if is_random(node, inputs) else self._backend.run)(node, inputs)

    @abstractmethod
    def draw(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of a random node."""


def is_random(node: Node, inputs: Sequence[Value]) -> bool:
    """Whether this execution draws numbers. A Dropout does so only when it is training."""
    if node.standard_op == "Dropout":
        return len(inputs) > 2 and bool(inputs[2])
    return node.has(Trait.RANDOM)
