"""The nodes of a program by module, with what a run found at each. It knows nothing of ONNX."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ..onnx.address import Address


class State(StrEnum):
    """What a run found at a node, worst first."""

    ORIGIN = "origin"
    DIVERGES = "diverges"
    SUSPECT = "suspect"
    NON_FINITE = "non-finite"
    WRONG = "finite but wrong"
    DIFFERS = "differs"
    HARMLESS = "harmless NaN or Inf"
    CLEAN = "clean"
    COMPARED = "compared"
    UNMEASURED = "not measured"

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return _RANKS[self]

    @property
    def is_notable(self) -> bool:
        return self.rank < State.CLEAN.rank


_RANKS = {state: rank for rank, state in enumerate(State)}


class Mark(NamedTuple):
    """A node's state, with a few words on it."""

    state: State = State.UNMEASURED
    note: str = ""  # "6 +Inf"
    error: float | None = None  # relative
    at: Address | None = None  # the execution that it describes, of a node that has several


class OutlineNode(NamedTuple):
    """An operator, an input or a stored tensor. A function's nodes stand once for each call."""

    address: Address
    path: tuple[str, ...] = ()  # the groups around it, outermost first
    sources: tuple[int, ...] = ()  # the positions of the nodes that it reads from
    outputs: tuple[str, ...] = ()  # the names of its tensors
    attributes: tuple[tuple[str, str], ...] = ()
    is_stored: bool = False
    mark: Mark = Mark()

    @property
    def shown_address(self) -> Address:
        """Where its tensors are to be fetched."""
        return self.mark.at or self.address


@dataclass(frozen=True, slots=True)
class Outline:
    """Nodes in execution order."""

    nodes: tuple[OutlineNode, ...] = ()

    def marked(self, mark_of: Callable[[OutlineNode], Mark | None]) -> Outline:
        """The same nodes, with the marks that a run has for them."""
        marks = zip(self.nodes, map(mark_of, self.nodes), strict=True)
        return Outline(tuple(node._replace(mark=mark) if mark else node for node, mark in marks))

    def position_of(self, address: Address) -> int | None:
        """The node of which `address` is an execution."""
        wanted = site_of(address)
        return next((i for i, n in enumerate(self.nodes) if site_of(n.address) == wanted), None)

    def writer_of(self, tensor: str) -> int | None:
        """The node that gives a tensor: the main graph's, if a subgraph uses the name too."""
        found = (i for i, node in enumerate(self.nodes) if tensor in node.outputs)
        return min(found, key=lambda i: len(self.nodes[i].address.within), default=None)


def site_of(address: Address) -> tuple[object, ...]:
    """What the executions of one node of an outline share."""
    return address.kind, address.key, address.within, address.optimised


def module_path(module: str | None) -> tuple[str, ...]:
    """The groups of a dotted module. An index stays with its list: ('layers.3', 'mlp')."""
    return tuple(filter(None, re.split(r"\.(?!\d+(?:\.|$))", module))) if module else ()
