"""What lay on the way to each live value of a strict run."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from ..onnx.graph import Node
from ..onnx.traits import Trait
from ..tensors.agreement import Precision
from .backend import is_random
from .events import Decided, Event, Loaded, Moved, Returned, Step, Tag


class Ancestry(NamedTuple):
    """What lay on the way to one value."""

    precision: Precision = Precision.FULL
    random: bool = False
    borrowed: bool = False  # through a node that another executor computed in this one's place


ANCESTRY = Tag(Ancestry())


class Lineage:
    """An observer of a stepper, which keeps the `ANCESTRY` of each value."""

    def __init__(self, borrowed: Container[str] = ()) -> None:
        """`borrowed` holds the keys of nodes that another executor computed; it may grow."""
        self._borrowed = borrowed
        self._decisions: dict[Node, Ancestry] = {}  # of what chose a branch, or ended a loop

    def watch(self, event: Event) -> None:
        match event:
            case Loaded(held=held):
                ANCESTRY[held] = Ancestry(Precision.of(held.value))
            case Moved(sources=sources, result=result):
                ANCESTRY[result] = _merge(ANCESTRY[one] for one in sources)
            case Decided(node=node, held=held):
                decision = ANCESTRY[held]._replace(precision=Precision.FULL)
                self._decisions[node] = _merge([decision, self._decisions.get(node, decision)])
            case Returned(node=node, outputs=outputs) if node in self._decisions:
                for held in outputs:
                    ANCESTRY[held] = _merge([ANCESTRY[held], self._decisions[node]])
            case Step(node=node, inputs=inputs, outputs=outputs):
                precision, random, borrowed = _merge(ANCESTRY[one] for one in inputs)
                borrowed = borrowed or node.key in self._borrowed
                random = random or is_random(node, [held.value for held in inputs])
                if node.has(Trait.GIVES_SHAPE):  # it reads no values, so no rounding passes through
                    precision = Precision.FULL
                for held in outputs:
                    ANCESTRY[held] = Ancestry(
                        max(precision, Precision.of(held.value)), random, borrowed
                    )


def _merge(sources: Iterable[Ancestry]) -> Ancestry:
    found = list(sources)
    return Ancestry(
        max((one.precision for one in found), default=Precision.FULL),
        any(one.random for one in found),
        any(one.borrowed for one in found),
    )
