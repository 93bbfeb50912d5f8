"""Support vector machines and the label operators of ai.onnx.ml.

ONNX leaves two-class scores and SVM probabilities undefined. They follow onnxruntime, for which
converters write them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .common import Array, Ints, choose, refuse
from .elementwise import sigmoid
from .reductions import softmax

Floats = Sequence[float]

_LEAST_PROBABILITY = 1e-7
_COUPLING_ROUNDS = 100


def zip_map(
    x: Array, *, classlabels_int64s: Ints = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, float]]:
    labels = [*classlabels_strings, *classlabels_int64s]
    if x.ndim not in (1, 2) or x.shape[-1] != len(labels):
        raise ValueError(f"it has {len(labels)} labels for scores of shape {x.shape}")
    return [dict(zip(labels, row, strict=True)) for row in np.atleast_2d(x).tolist()]


def category_mapper(
    x: Array,
    *,
    cats_int64s: Ints,
    cats_strings: Sequence[str],
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Array:
    if x.dtype.kind == "i":
        names = dict(zip(cats_int64s, cats_strings, strict=True))
        return np.array([names.get(i, default_string) for i in x.flat], object).reshape(x.shape)
    numbers = dict(zip(cats_strings, cats_int64s, strict=True))
    return np.array([numbers.get(s, default_int64) for s in x.flat], np.int64).reshape(x.shape)


def svm_classifier(
    x: Array,
    *,
    coefficients: Floats,
    rho: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: Sequence[str] = (),
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Ints = (),
) -> tuple[Array, Array]:
    labels, x = class_labels(classlabels_ints, classlabels_strings), as_rows(x).astype(np.float64)
    classes = len(labels)
    if not sum(vectors_per_class):
        refuse(two_classes_without_support_vectors=classes <= 2)
        scores = x @ np.reshape(coefficients, (classes, -1)).T + rho[0]
        return labels[scores.argmax(1)], transformed(scores, post_transform)
    vectors = np.reshape(support_vectors, (sum(vectors_per_class), -1))
    kernels = _kernel(x, vectors, kernel_type, *kernel_params)
    # One margin for each pair of classes, from the vectors of those two.
    first, second = np.triu_indices(classes, 1)
    owner = np.repeat(np.arange(classes), vectors_per_class)
    duals = np.reshape(coefficients, (classes - 1, -1))
    scores = np.empty((len(x), len(first)))
    for pair, (i, j) in enumerate(zip(first, second, strict=True)):
        own = (owner == i) | (owner == j)
        scores[:, pair] = kernels[:, own] @ np.where(owner == i, duals[j - 1], duals[i])[own]
    scores += rho
    votes = (np.where(scores > 0, first, second)[..., None] == np.arange(classes)).sum(1)
    if prob_a:
        odds = sigmoid(-(scores * prob_a + prob_b))
        scores = _coupled(odds.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY), classes)
    elif classes == 2:
        refuse(post_transform_of_two_classes=post_transform != "NONE")
        scores = np.hstack([-scores, scores])
    return labels[votes.argmax(1)], transformed(scores, post_transform)


def class_labels(integers: Ints, strings: Sequence[str]) -> Array:
    return np.array(strings, object) if strings else np.array(integers, np.int64)


def as_rows(x: Array) -> Array:
    if x.ndim not in (1, 2):
        raise NotImplementedError(f"features of shape {x.shape}")
    return np.atleast_2d(x)


def transformed(scores: Array, post_transform: str) -> Array:
    return choose("post_transform", post_transform, POST_TRANSFORMS)(scores)


def _kernel(x: Array, vectors: Array, kind: str, gamma: float, bias: float, degree: float) -> Array:
    if kind == "RBF":
        distances = [np.square(vectors - row).sum(1) for row in x]
        return np.exp(-gamma * np.reshape(distances, (len(x), len(vectors))))
    products = x @ vectors.T
    affine = gamma * products + bias
    kernels = {"LINEAR": products, "POLY": affine**degree, "SIGMOID": np.tanh(affine)}
    return np.asarray(choose("kernel_type", kind, kernels))


def _coupled(odds: Array, classes: int) -> Array:
    """Class probabilities from those of each pair, by the second method of Wu, Lin and Weng.

    It stops where LIBSVM does, well short of convergence, since converted models expect that.
    """
    first, second = np.triu_indices(classes, 1)
    wins = np.zeros((len(odds), classes, classes))
    wins[:, first, second], wins[:, second, first] = odds, 1 - odds
    form = -wins * wins.swapaxes(1, 2) + np.square(wins).sum(1)[:, None] * np.eye(classes)
    p = np.full((len(odds), classes), 1 / classes)

    def residuals() -> Array:
        slopes = np.einsum("nij,nj->ni", form, p)
        return np.asarray((p * slopes).sum(1, keepdims=True) - slopes)

    for _ in range(_COUPLING_ROUNDS):
        unsettled = ~(np.abs(residuals()).max(1) < 0.005 / classes)
        if not unsettled.any():
            break
        for k in range(classes):
            p[:, k] += np.where(unsettled, residuals()[:, k] / form[:, k, k], 0)
            p /= p.sum(1, keepdims=True)
    return p


def _softmax_of_nonzero(scores: Array) -> Array:
    powers = np.where(np.abs(scores) <= 1e-7, 0, np.exp(scores - scores.max(1, keepdims=True)))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def _probit(p: Array) -> Array:
    """By Winitzki's approximation of the inverse of erf, as in onnx.reference and onnxruntime."""
    log, a = np.log(4 * p * (1 - p)), 0.147
    middle = 2 / (np.pi * a) + log / 2
    return np.asarray(np.sign(p - 0.5) * np.sqrt(2 * (np.sqrt(middle**2 - log / a) - middle)))


# In the order in which TreeEnsemble numbers them.
POST_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": np.asarray,
    "SOFTMAX": lambda scores: softmax(scores, 1),
    "LOGISTIC": sigmoid,
    "SOFTMAX_ZERO": _softmax_of_nonzero,
    "PROBIT": _probit,
}
