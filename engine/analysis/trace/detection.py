"""Detecting the nodes and stored tensors that create NaN or Inf.

Each one is entered in the table of faults, with a mask of its bad elements. Later nodes pass the
mask on, which is how its fate is decided.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...onnx.metadata import source_line_of
from ...onnx.traits import Trait
from ...tensors.detection import count_nan_inf
from ...tensors.dtypes import Array, dtype_name
from ...tensors.pattern import AxisNames, describe_pattern
from ...tensors.results import Counts
from ...tensors.values import Value
from ...wording import number
from .causes import diagnose, diagnose_wrap
from .damage import Effect, Faults, History, Mask, State, bad_mask, can_be_bad, nan_mask
from .dependence import Computation
from .fates import Fault, FaultTable
from .propagation import NodeDamage
from .results import Cause, Diagnosis, Origin
from .weights import learnt_place

_Diagnoser = Callable[[tuple[int, ...]], Diagnosis]


@dataclass(frozen=True, slots=True)
class OriginDetector:
    """Enters the new bad values at one address in the table of faults."""

    table: FaultTable
    address: Address
    node: Node | None
    axis_names: AxisNames

    def stored(self, tensor: Array) -> list[tuple[Effect, Mask]]:
        """Enter the bad values of an input or a weight, and return their effects."""

        def explain(first: tuple[int, ...]) -> Diagnosis:
            place = learnt_place(self.node) if self.node else ""
            found = f"its attribute {place}" if place else number(float(tensor[first].real))
            return Diagnosis(Cause.STORED, f"the first is {found}")

        # A lone constant is a fill value, which the model may well never choose.
        is_fill = self.node is not None and self.node.is_constant and tensor.size == 1
        is_weight = not is_fill and self.address.kind is not Kind.INPUT
        born = self._enter(tensor, bad_mask(tensor), explain, is_weight=is_weight)
        history = History.NONE if self.address.kind is Kind.INPUT else History.STORED
        return [(Effect(fault, history=history), mask) for fault, mask in born]

    def computed(self, result: NodeDamage) -> None:
        """Enter the bad values that a step made, and add their effects to its outputs."""
        step = result.step
        for index, born in enumerate(result.born):
            inherited = list(result.effects[index])

            def explain(first: tuple[int, ...], index: int = index) -> Diagnosis:
                wide = None if step.is_elementwise else result.wide
                return diagnose(step, index, first, wide)

            for fault, mask in self._enter(step.y[index], born, explain):
                history = History.EXPONENTIAL if step.op == "Exp" else History.NONE
                cause = self.table[fault].origin.cause
                if cause is Cause.DIVISION_BY_ZERO:
                    history = History.EXACT
                elif cause is Cause.STORED:
                    history = History.STORED
                elif not step.is_elementwise and not step.operator.moves:
                    history = History.IN_A_NORM
                result.effects[index].append((Effect(fault, history=history), mask))
                if step.has(Trait.CLASSIFIER):
                    rows = np.asarray(mask.any(axis=-1)).reshape(step.y[0].shape)
                    result.effects[0].append((Effect(fault, State.WRONG), rows))
                    result.made_wrong |= fault
                for effect, carried in inherited:
                    if effect.state is State.NON_FINITE and (carried & mask).any():
                        for feeder in self.table.each(effect.faults):
                            feeder.turned_into |= fault

    def zero_scale(self, result: NodeDamage) -> None:
        """Enter a quantiser's division by a scale of 0, whose Inf it clips unseen."""
        step = result.step
        quotient = _quotient(step)

        def explain(first: tuple[int, ...]) -> Diagnosis:
            if step.op != "QuantizeLinear":
                return Diagnosis(Cause.DIVISION_BY_ZERO, "its output scale is 0")
            x = float(step.x[0][first])
            detail = f"its scale is 0, so it computes {number(x)} ÷ 0"
            return Diagnosis(Cause.DIVISION_BY_ZERO, detail, (x, 0.0))

        for fault, mask in self._enter(quotient, bad_mask(quotient), explain):
            result.effects[0].append((Effect(fault, State.WRONG), mask))
            result.made_wrong |= fault

    def wrapped(self, result: NodeDamage, born: Mask) -> None:
        """Enter the integers that a step has wrapped."""
        step, exact = result.step, result.exact
        assert exact is not None

        def explain(first: tuple[int, ...]) -> Diagnosis:
            return diagnose_wrap(step, first, float(exact[first]))

        for fault, mask in self._enter(step.y[0], born, explain):
            result.effects[0].append((Effect(fault, State.WRONG, History.WRAPPED), mask))

    def _enter(
        self, tensor: Array, born: Mask, explain: _Diagnoser, *, is_weight: bool = False
    ) -> Iterator[tuple[Faults, Mask]]:
        if not born.any():
            return
        nan = nan_mask(tensor)
        for is_nan, mask in ((False, np.asarray(born & ~nan)), (True, np.asarray(born & nan))):

            def describe(mask: Mask = mask, is_nan: bool = is_nan) -> Fault:
                first = tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
                counts = count_nan_inf(tensor[mask]) if can_be_bad(tensor) else Counts()
                origin = Origin(
                    address=self.address,
                    counts=replace(counts, total_elements=tensor.size),
                    wrong_count=int(np.count_nonzero(mask)) - counts.total_issues,
                    dtype=dtype_name(tensor.dtype),
                    shape=tensor.shape,
                    first_place=first,
                    pattern=describe_pattern(np.asarray(born), self.axis_names),
                    source=source_line_of(self.node.proto) if self.node else None,
                    **explain(first)._asdict(),
                )
                return Fault(origin, is_nan, is_weight)

            if mask.any():
                yield self.table.enter(self.address, is_nan, describe), mask


def has_zero_scale(node: Node, inputs: list[Value]) -> bool:
    """Whether a node is a quantiser whose scale holds a 0."""
    position = node.operator.scale
    if position is None or position >= len(inputs):  # QGemm without one gives floats
        return False
    return bool(np.any(np.asarray(inputs[position]) == 0))


def _quotient(step: Computation) -> Array:
    """What the quantiser has before it clips: NaN or Inf wherever its scale is 0, else 0."""
    if step.op != "QuantizeLinear":
        return np.full(step.y[0].shape, np.inf, np.float32)
    return np.where(step.aligned(1) == 0, step.x[0].astype(np.float32) / np.float32(0), 0)
