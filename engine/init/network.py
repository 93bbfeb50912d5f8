"""A deep network of square layers, run forward and back in a chosen dtype."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ..errors import UsageError
from ..tensors.dtypes import Array
from .activations import ACTIVATIONS, DEFAULT_NEGATIVE_SLOPE
from .arguments import not_negative, one_of, whole
from .distributions import Distribution
from .precision import Precision, precision_of

EPSILON = 1e-5  # under a normalisation's square root, as in PyTorch
_MOST_BYTES = 8 << 30


class Normalisation(StrEnum):
    LAYER = "layer"
    RMS = "rms"
    BATCH = "batch"


@dataclass(frozen=True, slots=True, kw_only=True)
class Network:
    """Each layer is `activation(normalisation(x @ W))`, plus `x` if residual. No biases."""

    activation: str = "relu"
    depth: int = 30
    width: int = 512
    batch: int = 256
    dtype: str = "float32"
    residual: bool = False
    normalisation: Normalisation | None = None
    negative_slope: float = DEFAULT_NEGATIVE_SLOPE
    seed: int = 0

    def __post_init__(self) -> None:
        one_of("activation", self.activation, ACTIVATIONS)
        depth, width, batch = (
            whole(name, getattr(self, name), least=1) for name in ("depth", "width", "batch")
        )
        whole("seed", self.seed, least=0)
        if self.residual not in (True, False):
            raise UsageError(f"residual must be True or False, not {self.residual!r}")
        not_negative("negative_slope", self.negative_slope)
        kept = depth * width * (width + 2 * batch) * self.precision.working.itemsize
        if kept > _MOST_BYTES:
            raise UsageError(
                f"this network needs {kept / 2**30:,.0f} GiB, past the limit of "
                f"{_MOST_BYTES >> 30}: lower its depth, width or batch"
            )

    @property
    def precision(self) -> Precision:
        return precision_of(self.dtype)


class _Saved(NamedTuple):
    """What a layer's backward step needs."""

    weight: Array
    normalised: tuple[Array, Array] | None  # the result, and what it was divided by
    activated: Array


class Passes:
    """One forward and one backward pass. Run them under `np.errstate(all="ignore")`.

    As on an accelerator, an operation works in float32 and its result is rounded to the dtype.
    """

    def __init__(self, weights: Distribution, network: Network) -> None:
        self._weights = weights
        self._network = network
        self._activation = ACTIVATIONS[network.activation]
        self._precision = network.precision
        self._rng = np.random.default_rng(network.seed)
        self.saved: list[_Saved] = []
        # Drawn first, so that every scheme and every depth meets the same batch.
        self.inputs, self.output_gradient = self._precision.round(
            self._rng.standard_normal((2, network.batch, network.width), self._precision.working)
        )

    def forward(self) -> Iterator[Array]:
        """Each layer's output, first layer first."""
        network, rounded = self._network, self._precision.round
        x = self.inputs
        for _ in range(network.depth):
            drawn = self._weights.draw(self._rng, network.width**2, self._precision.working)
            weight = rounded(drawn.reshape(network.width, network.width))
            z = rounded(x @ weight)
            normalised = None
            if network.normalisation:
                z, deviation = _normalise(z, network.normalisation)
                normalised = (z, deviation)
                z = rounded(z)
            y = rounded(self._activation.forward(z, network.negative_slope))
            self.saved.append(_Saved(weight, normalised, y))
            x = rounded(x + y) if network.residual else y
            yield x

    def backward(self) -> Iterator[Array]:
        """The gradient at each layer's input, last layer first."""
        network, rounded = self._network, self._precision.round
        gradient = self.output_gradient
        for weight, normalised, y in reversed(self.saved):
            g = rounded(_times(gradient, self._activation.derivative(y, network.negative_slope)))
            if normalised and network.normalisation:
                g = rounded(_normalise_backward(g, *normalised, network.normalisation))
            g = rounded(g @ weight.T)
            gradient = rounded(gradient + g) if network.residual else g
            yield gradient


def _times(gradient: Array, derivative: Array) -> Array:
    if derivative.dtype != bool:
        return np.asarray(gradient * derivative)
    # A closed ReLU passes zero, even of Inf or NaN. Multiplying the bits is a branch-free where.
    return np.asarray(gradient.view(f"u{gradient.itemsize}") * derivative).view(gradient.dtype)


def _mean(x: Array, kind: Normalisation) -> Array:
    return np.asarray(x.mean(axis=0 if kind is Normalisation.BATCH else 1, keepdims=True))


def _normalise(z: Array, kind: Normalisation) -> tuple[Array, Array]:
    if kind is not Normalisation.RMS:
        z = z - _mean(z, kind)
    deviation = np.sqrt(_mean(z * z, kind) + EPSILON)
    return z / deviation, deviation


def _normalise_backward(g: Array, result: Array, deviation: Array, kind: Normalisation) -> Array:
    along = result * _mean(g * result, kind)
    if kind is not Normalisation.RMS:
        along += _mean(g, kind)
    return np.asarray((g - along) / deviation)
