"""Normalisations. The variance is that of the centred values, so it is never negative."""

import functools
from collections.abc import Callable

import numpy as np
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype

from .common import Array, Ints, along, axis_index, choose, plus, refuse
from .moments import is_faint, moments, unit_of
from .reductions import Axes

_FUSED_EPSILON = 1e-12  # the default of the com.microsoft operators

_ROW_NORMS: dict[str, Callable[[Array], Array]] = {
    "L1": lambda x: np.abs(x).sum(-1, keepdims=True),
    "L2": lambda x: np.sqrt(np.square(x).sum(-1, keepdims=True)),
    "MAX": lambda x: x.max(-1, keepdims=True),
}


def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    stored_mean: Array,
    stored_variance: Array,
    *,
    opset: int,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Array, ...]:
    def per_channel(values: Array) -> Array:
        return along(values, 1, x.ndim) if spatial and x.ndim > 1 else values

    if opset < 14 and outputs > 1:
        raise NotImplementedError("training outputs below opset 14")
    running: tuple[Array, ...] = ()
    if training_mode:
        found = moments(x, (0, *range(2, x.ndim)), epsilon)
        y, deviation, unit = found.values, found.deviation(epsilon), found.unit
        running = (
            stored_mean * momentum + (found.centre * (1 - momentum) * unit).ravel(),
            stored_variance * momentum + (found.variance * (1 - momentum) * unit * unit).ravel(),
        )
    else:
        y, deviation = x - per_channel(stored_mean), np.sqrt(per_channel(stored_variance) + epsilon)
    y *= per_channel(scale) / deviation
    y += per_channel(bias)
    return y, *running


def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    y, _, _ = _standardise(x, tuple(range(2, x.ndim)), epsilon)
    return _per_channel_affine(y, scale, bias)


def group_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    opset: int,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> Array:
    if opset < 21:  # one scale and bias for each group
        scale, bias = (np.repeat(values, x.shape[1] // num_groups) for values in (scale, bias))
    if x.size == 0:
        return x
    y, _, _ = _standardise(_stashed(x, stash_type).reshape(len(x), num_groups, -1), (2,), epsilon)
    return _per_channel_affine(y.reshape(x.shape), scale, bias)


def mean_variance_normalization(
    x: Array, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Array:
    found = moments(x, tuple(axes) or tuple(range(x.ndim)), epsilon**2)
    return np.asarray(found.values / (np.sqrt(found.variance) + epsilon / found.unit))


def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> tuple[Array, Array, Array]:
    y, centre, inverse = _standardise(_stashed(x, stash_type), _from(axis, x), epsilon)
    stash = tensor_dtype_to_np_dtype(stash_type)
    return plus(y * scale, bias), centre.astype(stash), inverse.astype(stash)


def rms_normalization(
    x: Array,
    scale: Array,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> tuple[Array, Array]:
    """Also onnxruntime's SimplifiedLayerNormalization, which has the second output."""
    found = moments(_stashed(x, stash_type), _from(axis, x), epsilon, centred=False)
    inverse = 1 / found.deviation(epsilon)
    stash = tensor_dtype_to_np_dtype(stash_type)
    return found.values * inverse * scale, (inverse / found.unit).astype(stash)


def skip_layer_normalization(
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = _FUSED_EPSILON,
) -> tuple[Array, ...]:
    summed = _sum(x, skip, bias)
    return *layer_normalization(summed, gamma, beta, epsilon=epsilon), summed


def skip_rms_normalization(
    x: Array,
    skip: Array,
    gamma: Array,
    bias: Array | None = None,
    *,
    epsilon: float = _FUSED_EPSILON,
) -> tuple[Array, ...]:
    summed = _sum(x, skip, bias)
    y, inverse = rms_normalization(summed, gamma, epsilon=epsilon)
    return y, np.zeros_like(inverse), inverse, summed


def embed_layer_normalization(
    input_ids: Array,
    segment_ids: Array | None,
    words: Array,
    positions: Array,
    segments: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None = None,
    position_ids: Array | None = None,
    *,
    epsilon: float = _FUSED_EPSILON,
    mask_index_type: int = 1,
) -> tuple[Array, Array, Array]:
    refuse(mask_index_type=mask_index_type not in (0, 1))
    if position_ids is None:
        position_ids = np.arange(input_ids.shape[1])
    segment = None if segments is None or segment_ids is None else segments[segment_ids]
    summed = _sum(words[input_ids], positions[position_ids], segment)
    y, _, _ = layer_normalization(summed, gamma, beta, epsilon=epsilon)
    lengths = np.zeros(len(input_ids)) if mask is None else (mask == 1).sum(1)
    return y, lengths.astype(np.int32), summed


def normalizer(x: Array, *, norm: str = "MAX") -> Array:
    """Divides each row by its norm, unless that is 0."""
    scaled = x / unit_of(x.astype(np.float64), (-1,))
    divisors = choose("norm", norm, _ROW_NORMS)(scaled)
    return np.where(divisors == 0, x, scaled / divisors)


def lrn(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    sums = np.empty_like(x)
    for channel in range(x.shape[1]):
        window = x[:, max(channel - (size - 1) // 2, 0) : channel + size // 2 + 1]
        sums[:, channel] = np.square(window).sum(1)
    bases = bias + alpha / size * sums
    divisors = bases**beta
    in_range = np.isfinite(sums).all() and np.isfinite(divisors).all() and not is_faint(bases).any()
    if in_range or x.dtype == np.float64:
        return np.asarray(x / divisors)
    return lrn(x.astype(np.float64), size=size, alpha=alpha, beta=beta, bias=bias)


def _sum(first: Array, *others: Array | None) -> Array:
    """The sum of the terms that are present, in float64 if it would overflow."""
    terms = [term for term in others if term is not None]
    try:
        with np.errstate(over="raise"):
            return functools.reduce(np.add, terms, first)
    except FloatingPointError:
        return functools.reduce(np.add, terms, first.astype(np.float64))


def _per_channel_affine(x: Array, scale: Array, bias: Array) -> Array:
    return plus(x * along(scale, 1, x.ndim), along(bias, 1, x.ndim))


def _standardise(x: Array, axes: Axes, epsilon: float) -> tuple[Array, Array, Array]:
    """x with mean 0 and variance 1; its mean; and one over its standard deviation."""
    found = moments(x, axes, epsilon)
    y, inverse = found.values, 1 / found.deviation(epsilon)
    y *= inverse
    return y, found.centre * found.unit, inverse / found.unit


def _from(axis: int, x: Array) -> Axes:
    return tuple(range(axis_index(axis, x.ndim), x.ndim))


def _stashed(x: Array, stash_type: int) -> Array:
    """x in at least the precision that the node asks for."""
    return x.astype(np.float64, copy=False) if stash_type == TensorProto.DOUBLE else x
