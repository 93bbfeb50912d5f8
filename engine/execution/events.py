"""What the stepper shows to whoever watches it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from nanscope.engine.onnx.graph import Graph, Node
from nanscope.engine.tensors.values import Value


@dataclass(slots=True, eq=False, weakref_slot=True)
class Held:
    """A live value. A watcher may replace `value`, or hang a `tag` on it, before it is read.

    The same object passes into and out of subgraphs and functions, so it carries no name.
    """

    value: Value
    tag: Any = None


@dataclass(frozen=True, slots=True)
class Place:
    """Where execution is: the enclosing nodes, outermost first, and the innermost iteration."""

    within: tuple[Node, ...] = ()
    iteration: int | None = None

    def enter(self, node: Node, iteration: int | None = None) -> Place:
        return Place((*self.within, node), self.iteration if iteration is None else iteration)


@dataclass(frozen=True, slots=True)
class Loaded:
    """An input was taken, or a weight was read just before its first use."""

    name: str
    held: Held
    graph: Graph
    place: Place
    is_weight: bool


@dataclass(frozen=True, slots=True)
class Step:
    """A node was computed. Nodes that only run other nodes give `Returned` instead."""

    node: Node
    inputs: Sequence[Held]  # an absent one holds None
    outputs: Sequence[Held]
    place: Place


@dataclass(frozen=True, slots=True)
class Returned:
    """An If, Loop, Scan, SequenceMap or function call finished."""

    node: Node
    inputs: Sequence[Held]
    outputs: Sequence[Held]
    place: Place


@dataclass(frozen=True, slots=True)
class Moved:
    """A loop sliced or stacked values: `move` makes the result from the sources."""

    sources: Sequence[Held]
    result: Held
    move: Callable[[Sequence[Any]], Value]


@dataclass(frozen=True, slots=True)
class Decided:
    """A value chose a branch, or whether a loop goes on."""

    node: Node
    held: Held
    place: Place


@dataclass(frozen=True, slots=True)
class Entered:
    """A subgraph or a function's body is about to run."""

    graph: Graph
    place: Place


Event: TypeAlias = Loaded | Step | Returned | Moved | Decided | Entered
_Result = TypeVar("_Result")
Events: TypeAlias = Generator[Event, None, _Result]
