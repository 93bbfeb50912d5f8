"""The table of activations: function, derivative and recommended gain."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..tensors.dtypes import Array
from .arguments import finite, one_of

DEFAULT_NEGATIVE_SLOPE = 0.01
_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772


@dataclass(frozen=True, slots=True)
class Activation:
    """Each function's last argument is the negative slope, which only leaky ReLU reads."""

    gain: Callable[[float], float]
    forward: Callable[[Array, float], Array]
    derivative: Callable[[Array, float], Array]  # from the output, as frameworks compute it
    saturated: Callable[[Array], Array] | None = None  # the slope is under 5% of its peak


def _leaky_relu(z: Array, slope: float) -> Array:
    return np.asarray(np.maximum(z, 0) + slope * np.minimum(z, 0))


def _leaky_relu_derivative(y: Array, slope: float) -> Array:
    return np.asarray(slope + (1 - slope) * (y > 0).astype(y.dtype))


def _selu(z: Array, _: float) -> Array:
    return np.asarray(_SELU_SCALE * (np.maximum(z, 0) + _SELU_ALPHA * np.expm1(np.minimum(z, 0))))


def _selu_derivative(y: Array, _: float) -> Array:
    rise_below_zero = np.minimum(y, 0) + _SELU_SCALE * (_SELU_ALPHA - 1)
    return np.asarray(_SELU_SCALE + (y <= 0) * rise_below_zero)


ACTIVATIONS: dict[str, Activation] = {
    "linear": Activation(lambda _: 1.0, lambda z, _: z, lambda y, _: np.ones_like(y)),
    # Not y > 0: as in PyTorch, a NaN lets the gradient through.
    "relu": Activation(
        lambda _: math.sqrt(2), lambda z, _: np.maximum(z, 0), lambda y, _: ~(y <= 0)
    ),
    "leaky_relu": Activation(
        lambda slope: math.sqrt(2 / (1 + slope * slope)), _leaky_relu, _leaky_relu_derivative
    ),
    "tanh": Activation(
        lambda _: 5 / 3,
        lambda z, _: np.tanh(z),
        lambda y, _: 1 - y * y,
        saturated=lambda y: y * y > 0.95,
    ),
    "sigmoid": Activation(
        lambda _: 1.0,
        lambda z, _: 1 / (1 + np.exp(-z)),
        lambda y, _: y * (1 - y),
        saturated=lambda y: y * (1 - y) < 0.0125,
    ),
    "selu": Activation(lambda _: 3 / 4, _selu, _selu_derivative),
}


def gain_of(nonlinearity: str, negative_slope: float) -> float:
    activation = ACTIVATIONS[one_of("nonlinearity", nonlinearity, ACTIVATIONS)]
    return activation.gain(finite("negative_slope", negative_slope))
