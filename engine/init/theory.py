"""What the variance formula predicts for a network so wide that every sum is normal."""

from __future__ import annotations

import numpy as np

from ..tensors.dtypes import Array
from .activations import ACTIVATIONS
from .distributions import Distribution
from .network import EPSILON, Network, Normalisation

# The trapezoid rule in log|z|: unlike Gauss-Hermite it copes with ReLU's kink, and with a tanh
# that is a million times narrower than the bell.
_STEP = 0.125
_HALF = np.exp(np.arange(-30, 2.5, _STEP))
_POINTS = np.concatenate([-_HALF, _HALF])
_WEIGHTS = _STEP * np.abs(_POINTS) * np.exp(-(_POINTS**2) / 2) / np.sqrt(2 * np.pi)


def predict(weights: Distribution, network: Network) -> tuple[Array, Array] | None:
    """The root mean square of each layer's output, and of the gradient at its input.

    None where the formula does not hold: for weights that are not centred on zero, and under
    batch normalisation, which depends on how alike the examples have become.
    """
    if weights.mean != 0 or network.normalisation is Normalisation.BATCH:
        return None
    activation, slope = ACTIVATIONS[network.activation], network.negative_slope
    spread = network.width * np.float64(weights.std) ** 2
    mean, square = np.float64(0), np.float64(1)
    squares, growths = [], []
    for _ in range(network.depth):
        amplification = spread / (spread * square + EPSILON) if network.normalisation else spread
        y = activation.forward(np.sqrt(amplification * square) * _POINTS, slope)
        branch_mean, branch_square = _WEIGHTS @ y, _WEIGHTS @ (y * y)
        growth = amplification * (_WEIGHTS @ activation.derivative(y, slope) ** 2)
        if network.residual:
            square += 2 * mean * branch_mean + branch_square
            mean += branch_mean
        else:
            square = branch_square
        squares.append(square)
        growths.append(growth + network.residual)
    return np.sqrt(squares), np.cumprod(np.sqrt(growths)[::-1])[::-1]
