"""Matrix products of floats, plain and fused."""

import math

import numpy as np

from .common import Array
from .elementwise import named_activation


def matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:  # one large product is faster than a batch of small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return np.asarray(a @ b)


def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    y = fused_matmul(a, b, alpha=alpha, transA=transA, transB=transB)
    if c is not None and beta != 0:
        y = y + np.broadcast_to(c if beta == 1 else beta * c, y.shape)
    return y


def fused_gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    supplies = ([] if value is None else [value] for value in (activation_alpha, activation_beta))
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return named_activation(activation, *supplies)(y)


def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    y = matmul(_transposed(a, transBatchA, transA), _transposed(b, transBatchB, transB))
    return y if alpha == 1 else y * alpha


def grouped_matmul(
    x: Array, weights: Array, groups: Array, bias: Array | None = None, *, transB: int = 0
) -> Array:
    if transB:
        weights = weights.swapaxes(-1, -2)
    if groups.size and not 0 <= groups.min() <= groups.max() < len(weights):
        raise ValueError("a group index is out of range")
    y = np.empty((*groups.shape, weights.shape[2]), x.dtype)
    for group in np.unique(groups):
        rows, selections = np.nonzero(groups == group)
        y[rows, selections] = x[rows] @ weights[group]
    return y if bias is None else y + bias[groups]


def _transposed(x: Array, batch: int, matrix: int) -> Array:
    if x.ndim < 2:
        return x
    if batch:
        x = np.moveaxis(x, 0, -2)
    return x.swapaxes(-1, -2) if matrix else x
