"""Measuring every layer of a network. Statistics are kept; a tensor is recomputed on request."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain

import numpy as np

from ..tensors.detection import survey
from ..tensors.dtypes import Array
from .activations import ACTIVATIONS
from .network import Network, Passes
from .results import Direction, Layer, Propagation, Signal
from .schemes import Initialiser
from .theory import predict

_BINS = 41  # odd, so that zero is the middle of a bin


def propagate(
    chosen: Initialiser, network: Network, *, on_layer: Callable[[], None] = lambda: None
) -> Propagation:
    """`on_layer` is called after each step of both passes, and may raise to stop the work."""
    weights = chosen.law((network.width, network.width)).distribution
    is_saturated = ACTIVATIONS[network.activation].saturated
    passes = Passes(weights, network)
    forward, backward = [], []
    with np.errstate(all="ignore"):
        theory = predict(weights, network) or ([None] * network.depth,) * 2
        for values, predicted in zip(passes.forward(), theory[0], strict=True):
            forward.append(_measure(values, predicted))
            on_layer()
        for values, predicted in zip(passes.backward(), theory[1][::-1], strict=True):
            backward.append(_measure(values, predicted))
            on_layer()
        layers = tuple(
            Layer(
                output,
                gradient,
                dead_share=1 - _share((saved.activated != 0).any(axis=0)),
                saturated_share=_share(is_saturated(saved.activated)) if is_saturated else 0.0,
            )
            for output, gradient, saved in zip(forward, backward[::-1], passes.saved, strict=True)
        )
    return Propagation(chosen, network, layers)


def layer_values(
    result: Propagation,
    direction: Direction,
    layer: int,
    *,
    on_layer: Callable[[], None] = lambda: None,
) -> Array:
    """The (batch, width) tensor behind one layer's statistics, in the network's dtype."""
    network = result.network
    passes = Passes(result.initialiser.law((network.width, network.width)).distribution, network)
    steps = chain(passes.forward(), passes.backward())
    with np.errstate(all="ignore"):
        for _ in range(layer if direction is Direction.FORWARD else 2 * network.depth - 1 - layer):
            next(steps)
            on_layer()
        return next(steps).astype(network.precision.dtype)


def _share(mask: Array) -> float:
    return float(np.count_nonzero(mask) / mask.size)


def _measure(values: Array, predicted: float | None) -> Signal:
    counts, peak = survey(values)
    peak = peak or 1.0
    # Dividing by the peak keeps the squares from overflowing, and puts the bins on [-1, 1].
    scaled = (values[np.isfinite(values)] if counts.has_issues else values.ravel()) / peak
    if counts.has_issues:
        rms = math.nan if counts.nan_count else math.inf
    else:
        rms = peak * math.sqrt(float(scaled @ scaled) / scaled.size)
    scaled += 1
    scaled *= _BINS / 2
    tally = np.bincount(scaled.astype(np.int32), minlength=_BINS + 1)
    tally[_BINS - 1] += tally[_BINS]  # the last bin holds its right edge
    histogram = (tally[:_BINS], peak * np.linspace(-1, 1, _BINS + 1))
    is_known = predicted is not None and not math.isnan(predicted)
    return Signal(rms, counts, histogram, float(predicted or 0) if is_known else None)
