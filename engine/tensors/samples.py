"""Outputs of one sample each, which show a lost channel only when those of many sets are joined."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .dtypes import Array, is_float
from .lost_slices import FEWEST_VALUES, lost_slice
from .values import Value

_LARGEST = 1 << 16  # values; every set's are held until the end
# By output name, a value and its reference.
Samples = Mapping[str, tuple[Array, Array]]


class JointLoss(NamedTuple):
    """Channels of one output that are lost over all input sets."""

    name: str
    sentence: str
    places: Array  # of one set's output: those that are the same in every set, and should not be


def samples_of(values: Mapping[str, Value], references: Mapping[str, Value]) -> Samples:
    """The outputs that have too few values in a channel to be judged alone."""
    return {
        name: (value, reference)
        for name, reference in references.items()
        if isinstance(value := values[name], np.ndarray)
        and isinstance(reference, np.ndarray)
        and is_float(reference.dtype)
        and value.shape == reference.shape
        and 1 < value.size < min(FEWEST_VALUES * max(value.shape, default=1), _LARGEST)
    }


def joint_losses(sets: Sequence[Samples], tolerance: float) -> Iterator[JointLoss]:
    """What would be lost slices, if the sets were one batch."""
    for name, (first, _) in sets[0].items() if sets[1:] else ():
        pairs = [one[name] for one in sets if name in one and one[name][0].shape == first.shape]
        ours, theirs = (np.stack(side) for side in zip(*pairs, strict=True))
        shape = (-1, *first.shape[first.ndim > 1 :])
        if lost := lost_slice(ours.reshape(shape), theirs.reshape(shape), tolerance):
            places = (ours == ours[0]).all(0) != (theirs == theirs[0]).all(0)
            yield JointLoss(name, f"over {len(pairs):,} input sets, {lost}", places)
