"""What a propagation reports: each layer's statistics, and where a dtype gives out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ..tensors.dtypes import Array
from ..tensors.results import Counts
from ..wording import figure
from .network import Network
from .schemes import Initialiser


class Direction(StrEnum):
    FORWARD = "signal"
    BACKWARD = "gradient"


class Fault(StrEnum):
    OVERFLOW = "overflows"
    UNDERFLOW = "underflows"  # the typical value is subnormal, and so is losing digits
    VANISH = "vanishes"


@dataclass(frozen=True, slots=True, eq=False)
class Signal:
    """One layer's activations, or its gradients."""

    rms: float  # NaN or Inf if any value is
    counts: Counts
    histogram: tuple[Array, Array]  # of the finite values: counts and edges, as np.histogram's
    predicted_rms: float | None


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    forward: Signal  # the layer's output
    backward: Signal  # the gradient at the layer's input
    dead_share: float  # of units whose activation is zero for the whole batch
    saturated_share: float  # of tanh or sigmoid values whose slope is under 5% of its peak

    def signal(self, direction: Direction) -> Signal:
        return self.forward if direction is Direction.FORWARD else self.backward


@dataclass(frozen=True, slots=True)
class Mark:
    """The first layer, in the order of its pass, where a fault shows."""

    direction: Direction
    fault: Fault
    layer: int

    def __str__(self) -> str:
        return f"{self.direction} {self.fault} at layer {self.layer}"


@dataclass(frozen=True, eq=False, repr=False)
class Propagation:
    """A batch's way through a freshly initialised network, and a gradient's way back."""

    initialiser: Initialiser
    network: Network
    layers: tuple[Layer, ...]

    @property
    def forward_rms(self) -> Array:
        return np.array([layer.forward.rms for layer in self.layers])

    @property
    def backward_rms(self) -> Array:
        return np.array([layer.backward.rms for layer in self.layers])

    @property
    def marks(self) -> tuple[Mark, ...]:
        return tuple(mark for direction in Direction for mark in self._marks(direction))

    def _marks(self, direction: Direction) -> Iterator[Mark]:
        smallest_normal = self.network.precision.limits.smallest_normal
        numbered = list(enumerate(self.layers))
        is_underflowing = False
        for index, layer in numbered if direction is Direction.FORWARD else reversed(numbered):
            rms = layer.signal(direction).rms
            if rms == 0 or not math.isfinite(rms):
                yield Mark(direction, Fault.OVERFLOW if rms else Fault.VANISH, index)
                return
            if rms < smallest_normal and not is_underflowing:
                is_underflowing = True
                yield Mark(direction, Fault.UNDERFLOW, index)

    def __repr__(self) -> str:
        network = self.network
        lines = [
            f"{self.initialiser.label}: {network.depth} {network.activation} layers "
            f"of width {network.width} in {network.dtype}",
            f"  signal 1 → {figure(self.layers[-1].forward.rms)}, "
            f"gradient 1 → {figure(self.layers[0].backward.rms)} (root mean square)",
            *(f"  {mark}" for mark in self.marks),
        ]
        return "\n".join(lines)


def why_no_gradient(result: Propagation) -> str | None:
    """A sentence on where and why the gradient becomes all 0, if it does."""
    marks = (m for m in result.marks if m.direction is Direction.BACKWARD)
    if (mark := next((m for m in marks if m.fault is Fault.VANISH), None)) is None:
        return None
    network, layer = result.network, result.layers[mark.layer]
    weights = result.initialiser.law((network.width, network.width)).distribution
    if weights.mean == weights.std == 0:
        cause = "it is multiplied by weights that are all 0"
    elif network.activation == "relu" and layer.dead_share == 1:
        cause = "every ReLU there put out 0, and so passes no gradient back"
    elif layer.saturated_share == 1:
        cause = f"every {network.activation} there is saturated, and so has almost no slope"
    else:
        cause = f"every value rounds to 0 in {network.dtype}"
    step = ", its first step back" if mark.layer == network.depth - 1 else ""
    return f"The {mark}{step}: {cause}."
