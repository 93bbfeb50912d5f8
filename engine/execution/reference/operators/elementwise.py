"""Activations and Pow."""

import math
from collections.abc import Callable

import numpy as np

from ....tensors.dtypes import float_format, is_float
from .common import Array, choose, plus, wide
from .erf import erf


def power(x: Array, exponent: Array) -> Array:
    if exponent.size == 1 and exponent.ndim <= x.ndim and exponent.item() in (2, 3):
        return np.asarray(x * x if exponent.item() == 2 else x * x * x)  # many times faster
    if x.dtype.kind == "f" or (exponent.dtype.kind != "f" and (exponent >= 0).all()):
        return np.asarray(np.power(x, exponent.astype(x.dtype)))
    # numpy refuses negative powers of integers.
    return np.asarray(np.power(x.astype(np.float64), exponent), x.dtype)


def clip(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """An absent bound is the dtype's finite limit, so Inf does not pass it."""
    limit = float_format(x.dtype).max if is_float(x.dtype) else None
    low, high = (
        default if bound is None else np.asarray(bound).item()
        for bound, default in ((min, limit and -limit), (max, limit))
    )
    if low is None and high is None:  # numpy 1 refuses that
        return x
    return np.asarray(np.clip(wide(x), low, high))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def leaky_relu(x: Array, alpha: float = 0.01) -> Array:
    scaled = x * alpha
    # Several times faster than a selection, whose branches cannot be predicted.
    return np.maximum(x, scaled) if 0 < alpha <= 1 else np.where(x < 0, scaled, x)


def hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


def softplus(x: Array) -> Array:
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


def softsign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


def mish(x: Array) -> Array:
    return x * np.tanh(softplus(x))


def gelu(x: Array, *, approximate: str = "none") -> Array:
    gate = choose("approximate", approximate, _GELU_GATES)(x)
    gate += 1
    gate *= 0.5
    gate *= x
    return gate


def geglu(a: Array, b: Array, *, approximate: str = "none") -> Array:
    return gelu(a, approximate=approximate) * b


def bias_gelu(x: Array, bias: Array) -> Array:
    return gelu(x + bias)


def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(plus(x, bias), approximate="tanh")


def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return x * sigmoid(alpha * x)


_GELU_GATES: dict[str, Callable[[Array], Array]] = {
    "none": lambda x: erf(np.asarray(x * math.sqrt(0.5))),
    "tanh": lambda x: np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)),
}

# What recurrent and fused operators can name, with the defaults of its parameters, in order.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "clip": (np.clip, (-math.inf, math.inf)),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), (1.0,)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "hardswish": (hard_swish, ()),
    "leakyrelu": (leaky_relu, (0.01,)),
    "relu": (relu, ()),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "sigmoid": (sigmoid, ()),
    "softplus": (softplus, ()),
    "softsign": (softsign, ()),
    "tanh": (np.tanh, ()),
    "thresholdedrelu": (lambda x, alpha: np.where(x < alpha, 0, x), (1.0,)),
}


def named_activation(name: str, *supplies: list[float]) -> Callable[[Array], Array]:
    """An activation that takes each of its parameters off the front of the matching supply."""
    function, defaults = choose("activation", name.lower(), _ACTIVATIONS)
    parameters = list(defaults)
    for index, supply in enumerate(supplies[: len(defaults)]):
        if supply:
            parameters[index] = supply.pop(0)
    return lambda x: function(x, *parameters)
