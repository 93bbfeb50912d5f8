"""What lay on the way to each live value of a strict run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nanscope.engine.analysis.agreement import Precision
from nanscope.engine.execution.backend import is_random
from nanscope.engine.execution.events import Decided, Event, Held, Loaded, Moved, Returned, Step
from nanscope.engine.models.graph import Node

# These read no values, so no rounding passes through them.
_SHAPE_READERS = frozenset({"Shape", "Size"})


class Ancestry(NamedTuple):
    precision: Precision = Precision.FULL
    random: bool = False


class Lineage:
    """Show it every event of a stepper, and it keeps an `Ancestry` in each `Held.tag`."""

    def __init__(self) -> None:
        self._chosen_by_chance: set[Node] = set()

    def watch(self, event: Event) -> None:
        match event:
            case Loaded(held=held):
                held.tag = Ancestry(Precision.of(held.value))
            case Moved(sources=sources, result=result):
                result.tag = _merge(sources)
            case Decided(node=node, held=held) if ancestry(held).random:
                self._chosen_by_chance.add(node)
            case Returned(node=node, outputs=outputs) if node in self._chosen_by_chance:
                for held in outputs:
                    held.tag = ancestry(held)._replace(random=True)
            case Step(node=node, inputs=inputs, outputs=outputs):
                precision, random = _merge(inputs)
                random = random or is_random(node, [held.value for held in inputs])
                if node.op_type in _SHAPE_READERS:
                    precision = Precision.FULL
                for held in outputs:
                    held.tag = Ancestry(max(precision, Precision.of(held.value)), random)


def ancestry(held: Held) -> Ancestry:
    return held.tag if isinstance(held.tag, Ancestry) else Ancestry()


def _merge(sources: Iterable[Held]) -> Ancestry:
    found = [ancestry(held) for held in sources]
    return Ancestry(
        max((one.precision for one in found), default=Precision.FULL),
        any(one.random for one in found),
    )
