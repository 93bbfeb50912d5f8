"""Where something is in a model and in its run. Reports hold these, so onnx is not imported."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

_LONGEST_MODULE = 56


class Kind(StrEnum):
    """What an address points at."""

    INPUT = "input"
    INITIALIZER = "initializer"
    NODE = "node"
    TENSOR = "tensor"  # by its name, with the operator and module of the node that writes it


class Address(NamedTuple):
    """One execution of a node, or one stored tensor: enough to name it, and to find it again."""

    kind: Kind
    key: str  # unique among those of its kind, as names need not be
    name: str
    op_type: str | None = None
    module: str | None = None  # of the program that was exported
    within: tuple[str, ...] = ()  # the enclosing nodes and calls, outermost first
    iteration: int | None = None  # of the innermost loop
    occurrence: int = 0  # how many times the node has run before
    optimised: bool = False  # in the graph as onnxruntime rewrites it

    @property
    def identity(self) -> tuple[Kind, str]:
        """What all executions of one node share."""
        return self.kind, self.key

    @property
    def label(self) -> str:
        """The name, and the module unless the name spells it: 'node_Conv_7 in stem.conv'."""
        return self.name + self._in_module

    def __str__(self) -> str:
        """The same with the operator: 'node_Conv_7 (Conv in stem.conv)'."""
        return f"{self.name} ({self.op_type or self.kind}{self._in_module})"

    @property
    def _in_module(self) -> str:
        if self.module is None or self.module == module_in_name(self.name):
            return ""
        if len(self.module) <= _LONGEST_MODULE:
            return f" in {self.module}"
        tail = self.module[-_LONGEST_MODULE:]  # layers differ at the end of their paths
        return f" in …{tail.partition('.')[2] or tail}"


@dataclass(frozen=True)
class Addressed:
    """The base of a report's row that is about one node or stored tensor."""

    address: Address

    @property
    def name(self) -> str:
        return self.address.name

    @property
    def op_type(self) -> str | None:
        return self.address.op_type

    @property
    def module(self) -> str | None:
        return self.address.module

    @property
    def within(self) -> tuple[str, ...]:
        return self.address.within

    @property
    def iteration(self) -> int | None:
        return self.address.iteration


def module_in_name(name: str) -> str | None:
    """The module that a name such as /encoder/layer.0/MatMul spells."""
    return name.rpartition("/")[0].strip("/").replace("/", ".") or None
