"""Weight initialisers, and what they do to a signal in a deep network.

Every initialiser returns an ndarray of `shape`, and takes:

- `dtype`: any signed float type, as a dtype or a name. It is float32 by default, or `out`'s.
- `seed`: an integer, a numpy Generator, or None for fresh values.
- `out`: an array to fill in place and return. `shape` may then be left out.

Where fans matter, `convention` says whose rules hold. "pytorch" reads a shape as (out, in, k…).
"keras" and "jax" read it as (k…, in, out), and cut the He, Xavier and LeCun normals at ±2σ.
`fan_in` and `fan_out` replace the shape's fans.
"""

from __future__ import annotations

from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from nanscope.engine.init import propagation
from nanscope.engine.init.activations import DEFAULT_NEGATIVE_SLOPE, gain_of
from nanscope.engine.init.arguments import Seed, ShapeLike, as_shape, finite, generator, one_of
from nanscope.engine.init.conventions import Convention, Fans, fans_of
from nanscope.engine.init.network import Network, Normalisation
from nanscope.engine.init.options import SchemeOptions
from nanscope.engine.init.precision import precision_of
from nanscope.engine.init.results import Propagation
from nanscope.engine.init.sampling import sample
from nanscope.engine.init.schemes import PRESETS, initialiser, options_taken
from nanscope.engine.tensors.dtypes import Array

__all__ = [
    "Propagation",
    "constant",
    "fans",
    "gain",
    "kaiming_normal",
    "kaiming_uniform",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "orthogonal",
    "preset",
    "propagate",
    "truncated_normal",
    "uniform",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]


def zeros(
    shape: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Every value is 0."""
    chosen = initialiser("zeros")
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def ones(
    shape: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Every value is 1."""
    chosen = initialiser("ones")
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def constant(
    shape: ShapeLike | None = None,
    value: float = 0.0,
    *,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Every value is `value`."""
    chosen = initialiser("constant", value=value)
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def uniform(
    shape: ShapeLike | None = None,
    *,
    low: float = 0.0,
    high: float = 1.0,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Uniform on [low, high), also after rounding to the dtype."""
    chosen = initialiser("uniform", low=low, high=high)
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def normal(
    shape: ShapeLike | None = None,
    *,
    mean: float = 0.0,
    std: float = 1.0,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Normal, of deviation `std`."""
    chosen = initialiser("normal", mean=mean, std=std)
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def truncated_normal(
    shape: ShapeLike | None = None,
    *,
    mean: float = 0.0,
    std: float = 1.0,
    cutoff: float = 2.0,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Normal, within `cutoff` deviations of the mean. `std` is the deviation before the cut."""
    chosen = initialiser("truncated_normal", mean=mean, std=std, cutoff=cutoff)
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def orthogonal(
    shape: ShapeLike | None = None,
    *,
    gain: float = 1.0,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """`gain` times a random matrix with orthonormal rows, or columns if those are fewer."""
    chosen = initialiser("orthogonal", gain=gain, convention=convention)
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def kaiming_normal(
    shape: ShapeLike | None = None,
    *,
    nonlinearity: str = "relu",
    negative_slope: float = DEFAULT_NEGATIVE_SLOPE,
    mode: str = "fan_in",
    fan_in: int | None = None,
    fan_out: int | None = None,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """He: deviation gain / √fan, where `mode` is "fan_in", "fan_out" or "fan_avg"."""
    chosen = initialiser(
        "kaiming_normal",
        nonlinearity=nonlinearity,
        negative_slope=negative_slope,
        mode=mode,
        fan_in=fan_in,
        fan_out=fan_out,
        convention=convention,
    )
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def kaiming_uniform(
    shape: ShapeLike | None = None,
    *,
    nonlinearity: str = "relu",
    negative_slope: float = DEFAULT_NEGATIVE_SLOPE,
    mode: str = "fan_in",
    fan_in: int | None = None,
    fan_out: int | None = None,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """He: bound gain · √(3 / fan), where `mode` is "fan_in", "fan_out" or "fan_avg"."""
    chosen = initialiser(
        "kaiming_uniform",
        nonlinearity=nonlinearity,
        negative_slope=negative_slope,
        mode=mode,
        fan_in=fan_in,
        fan_out=fan_out,
        convention=convention,
    )
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def xavier_normal(
    shape: ShapeLike | None = None,
    *,
    gain: float = 1.0,
    fan_in: int | None = None,
    fan_out: int | None = None,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Glorot: deviation gain · √(2 / (fan_in + fan_out))."""
    chosen = initialiser(
        "xavier_normal", gain=gain, fan_in=fan_in, fan_out=fan_out, convention=convention
    )
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def xavier_uniform(
    shape: ShapeLike | None = None,
    *,
    gain: float = 1.0,
    fan_in: int | None = None,
    fan_out: int | None = None,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Glorot: bound gain · √(6 / (fan_in + fan_out))."""
    chosen = initialiser(
        "xavier_uniform", gain=gain, fan_in=fan_in, fan_out=fan_out, convention=convention
    )
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def lecun_normal(
    shape: ShapeLike | None = None,
    *,
    mode: str = "fan_in",
    fan_in: int | None = None,
    fan_out: int | None = None,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """LeCun: deviation 1 / √fan."""
    chosen = initialiser(
        "lecun_normal", mode=mode, fan_in=fan_in, fan_out=fan_out, convention=convention
    )
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def lecun_uniform(
    shape: ShapeLike | None = None,
    *,
    mode: str = "fan_in",
    fan_in: int | None = None,
    fan_out: int | None = None,
    convention: str = "pytorch",
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """LeCun: bound √(3 / fan)."""
    chosen = initialiser(
        "lecun_uniform", mode=mode, fan_in=fan_in, fan_out=fan_out, convention=convention
    )
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def preset(
    name: str,
    shape: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """A dense or convolution weight as a framework makes it, in that framework's layout.

    `name` is "pytorch_default", "keras_default" or "jax_default".
    """
    chosen = initialiser(one_of("preset", name, PRESETS))
    return sample(chosen, shape, dtype=dtype, seed=seed, out=out)


def gain(nonlinearity: str, *, negative_slope: float = DEFAULT_NEGATIVE_SLOPE) -> float:
    """The recommended gain for "linear", "relu", "leaky_relu", "tanh", "sigmoid" or "selu"."""
    return gain_of(nonlinearity, negative_slope)


def fans(shape: ShapeLike, *, convention: str = "pytorch") -> Fans:
    """The named tuple (fan_in, fan_out) of a weight."""
    return fans_of(as_shape(shape), one_of("convention", convention, Convention))


def propagate(
    scheme: str,
    *,
    activation: str = "relu",
    depth: int = 30,
    width: int = 512,
    batch: int = 256,
    dtype: DTypeLike = np.float32,
    residual: bool = False,
    normalisation: str | None = None,
    seed: Seed = 0,
    **options: Unpack[SchemeOptions],
) -> Propagation:
    """Send unit normal inputs through a fresh network, and a unit normal gradient back.

    `scheme` names an initialiser or a preset, and `options` are its own. Each layer is
    `activation(normalisation(x @ W))`, plus `x` if `residual`; `normalisation` is "layer", "rms"
    or "batch". `negative_slope` is leaky ReLU's, in the network and in He's gain alike.
    """
    slope = finite("negative_slope", options.pop("negative_slope", DEFAULT_NEGATIVE_SLOPE))
    chosen = initialiser(scheme, **options)
    if "negative_slope" in options_taken(scheme):
        chosen = initialiser(scheme, **(options | {"negative_slope": slope}))
    if seed is None or isinstance(seed, np.random.Generator):
        seed = int(generator(seed).integers(2**63))
    network = Network(
        activation=activation,
        depth=depth,
        width=width,
        batch=batch,
        dtype=precision_of(dtype).dtype.name,
        residual=residual,
        normalisation=None
        if normalisation is None
        else one_of("normalisation", normalisation, Normalisation),
        negative_slope=slope,
        seed=seed,
    )
    return propagation.propagate(chosen, network)
