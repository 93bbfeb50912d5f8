"""Seeded inputs that are like the given ones, and valid wherever those are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...models.consumers import Consumers
from ...models.inputs import InputSet
from ...onnx.model import Model
from ...tensors.dtypes import Array, is_float, is_integer

_VARIATIONS = 4
# Padding far from the text is where a transformer is least steady.
_PADDED_LENGTH = 96
_NEW_TOKENS = 0.3  # the share drawn from the whole table; the rest are the given ones, reordered
_NOISE = 0.1  # of a tensor's own deviation
_MASK = re.compile("mask", re.IGNORECASE)
_STRUCTURE = re.compile("mask|position|token_type|segment|scale|size|shape|len", re.IGNORECASE)


def varied_sets(model: Model, sets: Sequence[InputSet]) -> Iterator[InputSet]:
    """A few variations, of sets from all along the list; none of a set with nothing to vary."""
    for number in range(_VARIATIONS):
        inputs, rng = sets[number * len(sets) // _VARIATIONS], np.random.default_rng(number)
        given = {
            name: x
            for name, x in inputs.values.items()
            if isinstance(x, np.ndarray) and x.size > 1 and name not in model.graph.weights
        }
        consumers = Consumers(model.graph.proto, {name: x.shape for name, x in given.items()})
        new: dict[str, Array] = {}
        for name, x in given.items():
            if _STRUCTURE.search(name):
                continue
            if is_integer(x.dtype) and (limit := consumers.index_limit(name) or 0) > 2:
                new[name] = _other_tokens(x, limit, rng)
            elif (is_float(x.dtype) or x.dtype == np.uint8) and _is_signal(x):
                new[name] = _perturbed(x, rng)
        new |= _padded(model, given, new, rng)
        if new:
            label = f"variation {number + 1} of {inputs.label}"
            yield replace(inputs, label=label, values=inputs.values | new)


def _other_tokens(ids: Array, limit: int, rng: np.random.Generator) -> Array:
    drawn = rng.integers(min(limit, np.iinfo(ids.dtype).max), size=ids.shape)
    reordered = rng.permutation(ids.ravel()).reshape(ids.shape)
    return np.where(rng.random(ids.shape) < _NEW_TOKENS, drawn, reordered).astype(ids.dtype)


def _is_signal(x: Array) -> bool:
    """Whether it holds more than a mask's two values, and all finite."""
    wide = x.astype(np.float64)
    return bool(np.isfinite(wide).all() and ((wide > wide.min()) & (wide < wide.max())).any())


def _perturbed(x: Array, rng: np.random.Generator) -> Array:
    """Mixed with its neighbour in the batch, and with noise, within its own range."""
    wide = x.astype(np.float64)
    share = rng.uniform(0, 0.5) if x.ndim > 1 else 0
    with np.errstate(all="ignore"):
        mixed = (1 - share) * wide + share * np.roll(wide, 1, axis=0)
        mixed += _NOISE * wide.std() * rng.standard_normal(x.shape)
    if (wide == wide.round()).all():  # counts and pixels stay whole
        mixed = mixed.round()
    return np.asarray(mixed.clip(wide.min(), wide.max()).astype(x.dtype))


def _padded(
    model: Model, given: dict[str, Array], new: dict[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """Texts of other lengths, padded on the right, if a mask of 0 and 1 goes with the tokens."""
    masks = (n for n, x in given.items() if _MASK.search(n) and x.ndim == 2)
    mask = next((n for n in masks if np.isin(given[n], (0, 1)).all() and given[n].any()), None)
    if mask is None:
        return {}
    rows, length = shape = given[mask].shape
    alike = [name for name, x in given.items() if x.shape == shape]
    tokens = [name for name in alike if name in new and is_integer(new[name].dtype)]
    if not tokens:
        return {}
    # An input of another shape, such as a cache, may depend on the length in ways unknown.
    grows = len(alike) == len(given) and all(_has_free_length(model, name) for name in alike)
    width = max(length, _PADDED_LENGTH) if grows else length
    padding = ((0, 0), (0, width - length))
    result = {name: np.pad(new.get(name, given[name]), padding, "edge") for name in alike}
    ends = rng.integers(min(2, length), length + 1, size=rows)
    is_text = np.arange(width) < ends[:, None]
    result[mask] = is_text.astype(given[mask].dtype)
    for name in tokens:
        ids, was_text = given[name], given[mask] != 0
        filler = 0 if was_text.all() else ids[~was_text][0]
        text = result[name]
        # The first and last tokens of a text are often special ones.
        sample = ids[was_text.sum(axis=1).argmax()][was_text[was_text.sum(axis=1).argmax()]]
        text[:, 0], text[np.arange(rows), ends - 1] = sample[0], sample[-1]
        result[name] = np.where(is_text, text, filler).astype(ids.dtype)
    return result


def _has_free_length(model: Model, name: str) -> bool:
    declared = next(value for value in model.graph.proto.input if value.name == name)
    dims = declared.type.tensor_type.shape.dim
    return len(dims) == 2 and dims[1].dim_value <= 0
