"""Choosing, from a calibration, the nodes that stay float32, each for a stated reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...convert.converter import Conversion
from ...convert.schemas import HALF, WIDE
from ...onnx.traits import Trait
from ...tensors.dtypes import float_format
from ...wording import figure, number
from .calibration import OUTSIDE, Calibration, NodeRange, TensorRange
from .results import Ground

_HALF = float_format("float16")
# Below this, float16 has fewer than five bits left for a constant.
_TINY_CONSTANT = 16 * _HALF.smallest_subnormal
# From here on, neighbouring float16 values lie 1/64 or more apart.
_COARSE = 16
# An epsilon protects the first node after these operators, so that node stays float32 too.
_AFTER_EPSILON = ("Sqrt", "Reciprocal", "Pow")


class Reason(NamedTuple):
    """Why one node stays float32: the kind of reason, and its sentence."""

    ground: Ground
    text: str


class Planner:
    """Chooses nodes to keep in float32 from their calibrated ranges. Nodes go by their keys."""

    def __init__(self, source: Conversion, calibration: Calibration) -> None:
        self.nodes = {node.key: node for node in (*source.precisions, *source.refusals)}
        self.precisions = {node.key: precision for node, precision in source.precisions.items()}
        self.records = calibration.records
        self._refusals = {node.key: why for node, why in source.refusals.items()}
        self.readers: dict[str, set[str]] = defaultdict(set)
        for key, record in self.records.items():
            for producer in record.sources:
                self.readers[producer].add(key)
        for key in calibration.output_producers:
            self.readers[key].add(OUTSIDE)
        # The nodes that ran, can be converted, and compute something themselves.
        self.computing = [
            key for key in self.records if key in self.precisions and not self.nodes[key].subgraphs
        ]
        self.lifting = self._is_mostly_half()

    def first_plan(self, margin: float) -> dict[str, Reason]:
        """The nodes that the ranges alone say must stay, each with its first reason."""
        plan: dict[str, Reason] = {}
        for key, reason in (
            *self._as_they_are(),
            *self._out_of_range(margin),
            *self._epsilons(),
            *self._integer_chains(),
            *self._coarse_arguments(),
        ):
            if key in self.nodes:
                plan.setdefault(key, reason)
        return plan

    def _is_mostly_half(self) -> bool:
        balance = 0
        for key in self.computing:
            if not self.nodes[key].has(Trait.CAST):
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
                yield key, Reason(Ground.AROUND_NOT_RUN, "no input ran one of its parts")

    def _out_of_range(self, margin: float) -> Iterator[tuple[str, Reason]]:
        for key, record in self.records.items():
            ranges = sorted(record.ranges.values(), key=lambda tensor: -tensor.largest)
            for tensor in ranges:
                needed = margin * margin if tensor.square else margin
                if tensor.largest > _HALF.max:
                    yield key, Reason(Ground.RANGE, f"{_reaches(tensor)}, past float16's 65,504")
                # A constant is what it is on any input, so it needs no margin.
                elif tensor.largest * needed > _HALF.max and not tensor.constant:
                    room = f"{_spell(_HALF.max / tensor.largest)} times below float16's 65,504"
                    why = "a square needs {:g}²" if tensor.square else "the margin is {:g}"
                    text = f"{_reaches(tensor)}, only {room} ({why.format(margin)})"
                    yield key, Reason(Ground.RANGE, text)
                elif 0 < tensor.largest < _HALF.smallest_normal and not tensor.constant:
                    text = f"{_reaches(tensor)} at most, where float16 has few digits or none"
                    yield key, Reason(Ground.UNDERFLOW, text)

    def _epsilons(self) -> Iterator[tuple[str, Reason]]:
        passers = set(filter(self._passes_epsilon, self.computing))
        for key, record in self.records.items():
            tiny = next(filter(_is_lost, record.ranges.values()), None)
            if tiny is None or key not in self.nodes:
                continue
            rounded = float(np.float16(tiny.largest))
            text = f"its constant {figure(tiny.largest)} would become {figure(rounded)} in float16"
            yield key, Reason(Ground.UNDERFLOW, text)
            bringer = self.nodes[key].address.label
            text = f"it relies on the {figure(tiny.largest)} that {bringer} brings in"
            for passing in reachable([key], self.readers.__getitem__, passers):
                for reader in self.readers[passing]:
                    yield reader, Reason(Ground.UNDERFLOW, text)

    def _integer_chains(self) -> Iterator[tuple[str, Reason]]:
        """A rounding error before a cast to integers becomes a whole step after it."""
        allowance = sum(record.weights for record in self.records.values()) / 2
        untaken = set(self.records)
        weightless = {key for key, record in self.records.items() if not record.weights}
        for key, record in self.records.items():
            if not record.makes_integers or key not in self.nodes:
                continue
            chain = reachable([key], self.sources, untaken)
            cost = sum(self.records[member].weights for member in chain)
            if cost > allowance:  # It is most of the model: stop at the nearest weights.
                chain = reachable([key], self.sources, weightless)
            else:
                allowance -= cost
                untaken -= chain
            yield key, Reason(Ground.INTEGERS, "it casts to integers, where rounding moves a step")
            text = f"it feeds {self.nodes[key].address.label}, which casts to integers"
            yield from ((member, Reason(Ground.INTEGERS, text)) for member in chain)

    def _coarse_arguments(self) -> Iterator[tuple[str, Reason]]:
        """Attention scores and phases: rounding a large one moves the result by percents."""
        coarse = {
            key: self.nodes[key]
            for key in self.computing
            if self.records[key].largest >= _COARSE and not self.records[key].weights
        }
        passing = {key for key, node in coarse.items() if node.has(Trait.ARITHMETIC, Trait.LAYOUT)}
        products = {key for key, node in coarse.items() if node.standard_op in ("MatMul", "Einsum")}
        for key, node in coarse.items():
            if not node.has(Trait.ABSOLUTE_ERROR):
                continue
            chain = reachable([key], self.sources, passing)
            chain |= products.intersection(s for member in chain for s in self.sources(member))
            # Alone, the reader gains nothing: its input would be rounded all the same.
            for member in chain if len(chain) > 1 else ():
                size = _spell(self.records[member].largest)
                text = f"its values reach {size}, where float16's steps are coarse for "
                yield member, Reason(Ground.COARSE, text + node.op_type)

    def sources(self, key: str) -> set[str]:
        """The nodes that make the float inputs of a node."""
        return self.records.get(key, NodeRange()).sources

    def _passes_epsilon(self, key: str) -> bool:
        operator = self.nodes[key].standard_op
        numerator = self.records[key].ranges.get((False, 0))
        is_reciprocal = operator == "Div" and numerator is not None and numerator.constant
        return is_reciprocal or operator in _AFTER_EPSILON or self.nodes[key].has(Trait.LAYOUT)


def reachable(
    start: Iterable[str], neighbours: Callable[[str], set[str]], through: set[str]
) -> set[str]:
    """The keys in `start`, and all that their neighbours lead to within `through`."""
    reached = set(start)
    waiting = list(reached)
    while waiting:
        new = (neighbours(waiting.pop()) & through) - reached
        reached |= new
        waiting += new
    return reached


def _reaches(tensor: TensorRange) -> str:
    side = "output" if tensor.is_output else "constant" if tensor.constant else "input"
    return f"its {side} reaches {_spell(tensor.largest)}"


def _is_lost(tensor: TensorRange) -> bool:
    is_tiny = tensor.constant and tensor.size == 1 and tensor.largest < _TINY_CONSTANT
    return is_tiny and float(np.float16(tensor.largest)) != tensor.largest


def _spell(size: float) -> str:
    return number(size, 3, whole_below=1e7)
