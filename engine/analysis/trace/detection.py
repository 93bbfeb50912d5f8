"""Enters new bad values in the ledger, and starts their flows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.detection import count_nan_inf
from ...tensors.dtypes import Array, dtype_name
from ...tensors.pattern import AxisNames, describe_pattern
from ...tensors.values import Value
from ...wording import number
from .causes import diagnose
from .damage import Flow, Mask, State, Trail, bad_mask, nan_mask
from .dependence import Computation
from .fates import Birth, Ledger
from .propagation import Propagation
from .results import Cause, Diagnosis

_Diagnoser = Callable[[tuple[int, ...]], Diagnosis]


@dataclass(frozen=True, slots=True)
class Registrar:
    """Records the births at one address."""

    ledger: Ledger
    address: Address
    node: Node | None
    axis_names: AxisNames

    def stored(self, tensor: Array) -> list[tuple[Flow, Mask]]:
        def explain(first: tuple[int, ...]) -> Diagnosis:
            return Diagnosis(Cause.STORED, f"the first is {number(float(tensor[first].real))}")

        # A lone constant is a fill value, which the model may well never choose.
        is_weight = tensor.size > 1 if self.node else self.address.kind is Kind.INITIALIZER
        born = self._enter(tensor, bad_mask(tensor), explain, is_weight=is_weight)
        trail = Trail.NONE if self.address.kind is Kind.INPUT else Trail.WRITTEN
        return [(Flow(frozenset({strand}), trail=trail), mask) for strand, mask in born]

    def computed(self, result: Propagation) -> None:
        step = result.step
        for index, born in enumerate(result.born):
            inherited = list(result.flows[index])

            def explain(first: tuple[int, ...], index: int = index) -> Diagnosis:
                wide = None if step.is_elementwise else result.wide
                return diagnose(step, index, first, wide)

            for strand, mask in self._enter(step.y[index], born, explain):
                trail = Trail.EXPONENTIAL if step.op == "Exp" else Trail.NONE
                cause = self.ledger[strand].birth.diagnosis.cause
                if cause is Cause.DIVISION_BY_ZERO:
                    trail = Trail.POLE
                elif cause is Cause.STORED:
                    trail = Trail.WRITTEN
                elif not step.is_elementwise and not step.operator.moves:
                    trail = Trail.POOLED
                result.flows[index].append((Flow(frozenset({strand}), trail=trail), mask))
                if step.has(Trait.CLASSIFIER):
                    rows = np.asarray(mask.any(axis=-1)).reshape(step.y[0].shape)
                    result.flows[0].append((Flow(frozenset({strand}), State.WRONG), rows))
                    result.absorbed.add(strand)
                for flow, carried in inherited:
                    if flow.state is State.LIVE and (carried & mask).any():
                        for feeder in self.ledger.each(flow.strands):
                            feeder.turned_into.add(strand)

    def zero_scale(self, result: Propagation) -> None:
        """A quantiser divides by its scale, and clips the Inf before anyone sees it."""
        step = result.step
        quotient = _quotient(step)

        def explain(first: tuple[int, ...]) -> Diagnosis:
            if step.op != "QuantizeLinear":
                return Diagnosis(Cause.DIVISION_BY_ZERO, "its output scale is 0")
            x = float(step.x[0][first])
            detail = f"its scale is 0, so it computes {number(x)} ÷ 0"
            return Diagnosis(Cause.DIVISION_BY_ZERO, detail, (x, 0.0))

        for strand, mask in self._enter(quotient, bad_mask(quotient), explain):
            result.flows[0].append((Flow(frozenset({strand}), State.WRONG), mask))
            result.absorbed.add(strand)

    def _enter(
        self, tensor: Array, born: Mask, explain: _Diagnoser, *, is_weight: bool = False
    ) -> Iterator[tuple[int, Mask]]:
        if not born.any():
            return
        nan = nan_mask(tensor)
        for is_nan, mask in ((False, np.asarray(born & ~nan)), (True, np.asarray(born & nan))):

            def describe(mask: Mask = mask) -> Birth:
                first = tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
                return Birth(
                    node=self.node,
                    address=self.address,
                    counts=replace(count_nan_inf(tensor[mask]), total_elements=tensor.size),
                    dtype=dtype_name(tensor.dtype),
                    shape=tensor.shape,
                    first_place=first,
                    pattern=describe_pattern(np.asarray(born), self.axis_names),
                    diagnosis=explain(first),
                    is_weight=is_weight,
                )

            if mask.any():
                yield self.ledger.enter(self.address, is_nan, describe), mask


def has_zero_scale(node: Node, inputs: list[Value]) -> bool:
    position = node.operator.scale
    if position is None or position >= len(inputs):  # QGemm without one gives floats
        return False
    return bool(np.any(np.asarray(inputs[position]) == 0))


def _quotient(step: Computation) -> Array:
    """What the quantiser has before it clips: NaN or Inf wherever its scale is 0, else 0."""
    if step.op != "QuantizeLinear":
        return np.full(step.y[0].shape, np.inf, np.float32)
    return np.where(step.aligned(1) == 0, step.x[0].astype(np.float32) / np.float32(0), 0)
