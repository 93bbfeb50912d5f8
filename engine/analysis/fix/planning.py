"""Choosing, from a calibration, the nodes that stay float32, each for a stated reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nanscope.engine.analysis.fix.calibration import OUTSIDE, Calibration, Extent, Record
from nanscope.engine.analysis.fix.convert import Conversion
from nanscope.engine.analysis.fix.operators import CASTS, MOVERS, standard_operator
from nanscope.engine.analysis.fix.report import Ground
from nanscope.engine.analysis.fix.schemas import HALF, WIDE
from nanscope.engine.tensors.dtypes import float_format

_HALF = float_format("float16")
# Below this, float16 has fewer than five bits left for a constant.
_FAINT_CONSTANT = 16 * _HALF.smallest_subnormal
# An epsilon guards the first node after these, which only pass the guarded value on.
_AFTER_EPSILON = MOVERS | {"Sqrt", "Reciprocal", "Pow"}


class Reason(NamedTuple):
    ground: Ground
    text: str


class Planner:
    """Nodes go by their keys in the source model."""

    def __init__(self, source: Conversion, calibration: Calibration) -> None:
        self.nodes = {node.key: node for node in (*source.precisions, *source.refusals)}
        self.precisions = {node.key: precision for node, precision in source.precisions.items()}
        self.records = calibration.records
        self._refusals = {node.key: why for node, why in source.refusals.items()}
        self._readers: dict[str, set[str]] = defaultdict(set)
        for key, record in self.records.items():
            for maker in record.sources:
                self._readers[maker].add(key)
        for key in calibration.delivering:
            self._readers[key].add(OUTSIDE)
        # The nodes that ran, can be converted, and compute something themselves.
        self.computing = [
            key for key in self.records if key in self.precisions and not self.nodes[key].subgraphs
        ]
        self.lifting = self._is_mostly_half()

    def first_plan(self, margin: float) -> dict[str, Reason]:
        plan: dict[str, Reason] = {}
        for key, reason in (
            *self._as_they_are(),
            *self._out_of_range(margin),
            *self._epsilons(),
            *self._integer_chains(),
        ):
            if key in self.nodes:
                plan.setdefault(key, reason)
        return plan

    def joined(self, plan: Mapping[str, Reason]) -> dict[str, Reason]:
        """The plan, and the nodes without which a float32 region would have casts inside it."""
        wide = {*plan, OUTSIDE}
        movers = {key for key in self.computing if key not in wide and self._moves(key)}
        fed = [key for key in movers if self._is_fed(key, wide)]
        after = _spread(fed, self._readers.__getitem__, movers)
        feeding = [key for key in movers if self._readers[key] & wide]
        before = _spread(feeding, self._sources, movers)
        between = after & before
        wide = {*plan, *between}
        for key in self.computing:
            sides = (self._sources(key), self._readers[key])
            if not self.records[key].weights and all(side and side <= wide for side in sides):
                between.add(key)
        reason = Reason(Ground.REGION, "it lies between float32 tensors, which it would only round")
        result = dict.fromkeys(between, reason) | dict(plan)
        for key in self.computing:
            for outer in self.records[key].within if key in result else ():
                if outer in self.precisions:
                    text = f"it passes values to and from {self.nodes[key].name}, which is float32"
                    result.setdefault(outer, Reason(Ground.REGION, text))
        return result

    def _is_mostly_half(self) -> bool:
        balance = 0
        for key in self.computing:
            if standard_operator(self.nodes[key]) not in CASTS:
                weight = 1 + self.records[key].weights
                balance += weight if self.precisions[key] == HALF else -weight
        return balance > 0

    def _as_they_are(self) -> Iterator[tuple[str, Reason]]:
        for key, why in self._refusals.items():
            if key not in self.precisions:
                yield key, Reason(Ground.OPERATOR, why)
        for key, precision in self.precisions.items():
            if self.lifting and precision == WIDE:
                yield key, Reason(Ground.ALREADY, "it is float32 in the source")
            elif key not in self.records:
                if precision != HALF:
                    yield key, Reason(Ground.NOT_RUN, "no input ran it, so nothing is known of it")
            elif self.records[key].random:
                yield key, Reason(Ground.RANDOM, "it draws random numbers, which are to stay alike")
        for key, node in self.nodes.items():
            inside = (n.key for g in node.subgraphs.values() for b in g.walk() for n in b.nodes)
            if any(self.precisions.get(k, HALF) != HALF and k not in self.records for k in inside):
                yield key, Reason(Ground.NOT_RUN, "no input ran one of its parts")

    def _out_of_range(self, margin: float) -> Iterator[tuple[str, Reason]]:
        for key, record in self.records.items():
            extents = sorted(record.extents.values(), key=lambda extent: -extent.largest)
            for extent in extents:
                needed = margin * margin if extent.square else margin
                if extent.largest > _HALF.max:
                    yield key, Reason(Ground.RANGE, f"{_reaches(extent)}, past float16's 65,504")
                # A constant is what it is on any input, so it needs no margin.
                elif extent.largest * needed > _HALF.max and not extent.constant:
                    room = f"{_spell(_HALF.max / extent.largest)} times below float16's 65,504"
                    why = (
                        f"a square needs {margin:g}²"
                        if extent.square
                        else f"the margin is {margin:g}"
                    )
                    text = f"{_reaches(extent)}, only {room} ({why})"
                    yield key, Reason(Ground.RANGE, text)
                elif 0 < extent.largest < _HALF.smallest_normal and not extent.constant:
                    text = f"{_reaches(extent)} at most, where float16 has few digits or none"
                    yield key, Reason(Ground.UNDERFLOW, text)

    def _epsilons(self) -> Iterator[tuple[str, Reason]]:
        passers = set(filter(self._passes_epsilon, self.computing))
        for key, record in self.records.items():
            faint = next(filter(_is_lost, record.extents.values()), None)
            if faint is None or key not in self.nodes:
                continue
            rounded = float(np.float16(faint.largest))
            text = f"its constant {faint.largest:.3g} would become {rounded:.3g} in float16"
            yield key, Reason(Ground.UNDERFLOW, text)
            text = f"it relies on the {faint.largest:.3g} that {self.nodes[key].name} brings in"
            for passing in _spread([key], self._readers.__getitem__, passers):
                for reader in self._readers[passing]:
                    yield reader, Reason(Ground.UNDERFLOW, text)

    def _integer_chains(self) -> Iterator[tuple[str, Reason]]:
        """A rounding error before a cast to integers becomes a whole step after it."""
        allowance = sum(record.weights for record in self.records.values()) / 2
        untaken = set(self.records)
        weightless = {key for key, record in self.records.items() if not record.weights}
        for key, record in self.records.items():
            if not record.makes_integers or key not in self.nodes:
                continue
            chain = _spread([key], self._sources, untaken)
            cost = sum(self.records[member].weights for member in chain)
            if cost > allowance:  # It is most of the model: stop at the nearest weights.
                chain = _spread([key], self._sources, weightless)
            else:
                allowance -= cost
                untaken -= chain
            yield key, Reason(Ground.INTEGERS, "it casts to integers, where rounding moves a step")
            text = f"it feeds {self.nodes[key].name}, which casts to integers"
            yield from ((member, Reason(Ground.INTEGERS, text)) for member in chain)

    def _sources(self, key: str) -> set[str]:
        return self.records.get(key, Record()).sources

    def _moves(self, key: str) -> bool:
        """Whether a node only hands values on, and is not a look-up in a table of weights."""
        record = self.records[key]
        is_table = record.weights and record.varies(outputs=True)
        return standard_operator(self.nodes[key]) in MOVERS and not is_table

    def _is_fed(self, key: str, wide: Collection[str]) -> bool:
        record = self.records[key]
        is_first = not record.sources and not record.varies(outputs=False)
        return is_first or any(source in wide for source in record.sources)

    def _passes_epsilon(self, key: str) -> bool:
        operator = standard_operator(self.nodes[key])
        numerator = self.records[key].extents.get((False, 0))
        is_reciprocal = operator == "Div" and numerator is not None and numerator.constant
        return is_reciprocal or operator in _AFTER_EPSILON


def _spread(
    start: Iterable[str], neighbours: Callable[[str], set[str]], through: set[str]
) -> set[str]:
    reached = set(start)
    waiting = list(reached)
    while waiting:
        new = (neighbours(waiting.pop()) & through) - reached
        reached |= new
        waiting += new
    return reached


def _reaches(extent: Extent) -> str:
    side = "output" if extent.is_output else "constant" if extent.constant else "input"
    return f"its {side} reaches {_spell(extent.largest)}"


def _spell(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e7 else f"{number:.3g}"


def _is_lost(extent: Extent) -> bool:
    is_faint = extent.constant and extent.size == 1 and extent.largest < _FAINT_CONSTANT
    return is_faint and float(np.float16(extent.largest)) != extent.largest
