"""What quantising has done to a suspect's weights, where that is more than rounding."""

from __future__ import annotations

import numpy as np

from ...tensors.dtypes import Array
from ...tensors.results import format_coordinates
from ...wording import number, some
from ..pairing.handover import Quantised
from ..pairing.pair import ModelPair
from ..pairing.regions import Region

_OUTLIER = 30  # times the typical size of a weight


def weight_fault(pair: ModelPair, region: Region) -> str | None:
    """A sentence on values that do not fit their integers, or on one that coarsens the rest."""
    names = dict.fromkeys(name for node in region.members for name in node.inputs)
    found = []
    for name in names:
        if (link := pair.weight_links.get(name)) and link.quantised:
            ours, theirs = (x.astype(np.float32) for x in pair.weights(name))
            if ours.shape == theirs.shape and ours.size:
                found += [_clipped(name, ours, theirs, link.quantised), _coarse(name, ours, theirs)]
    return next(filter(None, [*found[::2], *found[1::2]]), None)


def _clipped(name: str, ours: Array, theirs: Array, how: Quantised) -> str | None:
    errors = np.abs(theirs - ours)
    clipped = (errors > 2 * np.abs(how.scale)) & (errors > 0.01 * np.abs(ours))
    if not clipped.any():
        return None
    worst, dtype, what = _largest(np.where(clipped, errors, 0)), how.zero_point.dtype, "a weight"
    if dtype == np.int32 and ours.ndim == 1:
        channels = [str(channel) for channel in np.flatnonzero(clipped)]
        what = f"the bias of channel{'s' * (len(channels) > 1)} {some(channels)}"
    sides = f"{number(float(ours[worst]))}, and {number(float(theirs[worst]))} in B"
    return f"{what} does not fit {dtype} at its scale: {name}{format_coordinates(worst)} is {sides}"


def _coarse(name: str, ours: Array, theirs: Array) -> str | None:
    sizes = np.abs(ours)
    zeroed = np.count_nonzero((theirs == 0) & (ours != 0)) / ours.size
    if zeroed < 0.5 or sizes.max() < _OUTLIER * np.median(sizes[sizes > 0]):
        return None
    worst = _largest(sizes)
    return (
        f"{name}{format_coordinates(worst)} is {number(float(ours[worst]))}, which makes the scale "
        f"so coarse that {zeroed:.0%} of the weights become 0"
    )


def _largest(x: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(x.argmax(), x.shape)))
