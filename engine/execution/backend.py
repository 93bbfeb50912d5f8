"""What the stepper needs from an executor: the outputs of one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from nanscope.engine.errors import ModelError
from nanscope.engine.onnx.graph import Node
from nanscope.engine.onnx.traits import Trait
from nanscope.engine.tensors.values import Value


class UnsupportedNode(ModelError):
    """A backend has no way to compute this node; the message says why."""


class Backend(Protocol):
    name: str
    notes: list[str]  # what the user should know about how nodes were computed

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """One value for each of `node.outputs`. Absent inputs are None; none may be changed."""
        ...


def is_random(node: Node, inputs: Sequence[Value]) -> bool:
    if node.op_type == "Dropout":
        return len(inputs) > 2 and bool(inputs[2])
    return node.has(Trait.RANDOM)


def first_line(error: BaseException) -> str:
    """An executor's exception as a reason short enough to list."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
