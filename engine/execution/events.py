"""What the stepper shows to whoever watches it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from ..onnx.address import Address, Kind
from ..onnx.graph import Graph, Node
from ..tensors.values import Value

_T = TypeVar("_T")


@dataclass(slots=True, eq=False, weakref_slot=True)
class Held:
    """A live value of a run. An observer may replace `value` before it is read.

    The same object passes into and out of subgraphs and functions, so it carries no name.
    """

    value: Value
    tags: dict[object, Any] = field(default_factory=dict)


class Tag(Generic[_T]):
    """One observer's own note on each live value: `tag[held]`, which is `default` until set."""

    def __init__(self, default: _T) -> None:
        self._default = default

    def __getitem__(self, held: Held) -> _T:
        note: _T = held.tags.get(self, self._default)
        return note

    def __setitem__(self, held: Held, note: _T) -> None:
        held.tags[self] = note


@dataclass(frozen=True, slots=True)
class Place:
    """Where execution is: the enclosing nodes, outermost first, and the innermost iteration."""

    within: tuple[Node, ...] = ()
    iteration: int | None = None

    def enter(self, node: Node, iteration: int | None = None) -> Place:
        return Place((*self.within, node), self.iteration if iteration is None else iteration)

    def locate(self, address: Address, occurrence: int = 0, *, optimised: bool = False) -> Address:
        """The address of an execution at this place."""
        if not (self.within or occurrence or optimised):
            return address
        within = tuple(node.name for node in self.within)
        address = address._replace(within=within, iteration=self.iteration)
        return address._replace(occurrence=occurrence, optimised=optimised)


@dataclass(frozen=True, slots=True)
class Loaded:
    """An input was taken, or a weight was read just before its first use."""

    name: str
    held: Held
    graph: Graph
    place: Place
    is_weight: bool

    @property
    def address(self) -> Address:
        kind = Kind.INITIALIZER if self.is_weight else Kind.INPUT
        return Address(kind, self.graph.key + self.name, self.name)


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
Events: TypeAlias = Generator[Event, None, _T]
