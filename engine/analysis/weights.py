"""A real weight beside what each scheme would draw in its place."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..access import AccessPolicy
from ..files.reading import is_onnx_model, open_tensors
from ..init.conventions import Convention, Fans, WeightUse, fans_of
from ..init.schemes import Initialiser, Law
from ..tensors.arrays import as_array
from ..tensors.detection import count_nan_inf
from ..tensors.dtypes import is_float
from ..tensors.results import Counts
from ..tensors.statistics import Statistics, statistics

_BINS = 1024  # many, since a few outliers can leave the bulk only a small part of the range
_EMBEDDING = re.compile(r"embed|\bw[tp]e\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Weight:
    """A float tensor with two axes or more, not read yet."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], object]
    file: Path | None = None
    use: WeightUse | None = None


@dataclass(frozen=True, slots=True)
class MeasuredWeight:
    """A weight with its counts and statistics."""

    weight: Weight
    counts: Counts
    statistics: Statistics | None  # None where no value is finite

    def fans(self, convention: Convention) -> Fans:
        """Its fans: from the node that uses it, or else from its shape."""
        use = self.weight.use
        return use.fans if use else fans_of(self.weight.shape, convention)

    def law(self, chosen: Initialiser, convention: Convention) -> Law:
        """What `chosen` would have drawn for this weight."""
        fan_in, fan_out = self.fans(convention)
        options = replace(chosen.options, fan_in=fan_in, fan_out=fan_out)
        matrix = (math.prod(self.weight.shape) // fan_in, fan_in)
        return replace(chosen, options=options).law(matrix)

    def growth(self, law: Law) -> float | None:
        """The weight's deviation as a multiple of the law's."""
        std = law.distribution.std
        return self.statistics.std / std if self.statistics and std else None


def list_weights(
    files: Sequence[Path], arrays: Mapping[str, object], policy: AccessPolicy
) -> list[Weight]:
    """The weights in some files and arrays that a scheme could have drawn. Masks are left out."""
    held = {name: as_array(values) for name, values in arrays.items()}
    weights = [
        *(weight for file in files for weight in _stored(file, policy)),
        *(Weight(n, x.shape, partial(as_array, x)) for n, x in held.items() if is_float(x.dtype)),
    ]
    return [w for w in weights if len(w.shape) >= 2 and 0 not in w.shape and not _is_mask(w)]


def first_to_show(weights: Sequence[Weight]) -> int:
    """The index of the first that a node multiplies by or, failing that, that is no embedding."""
    ranks = [(w.use is None, _EMBEDDING.search(w.name) is not None) for w in weights]
    return min(range(len(ranks)), key=ranks.__getitem__, default=0)


def measure_weight(
    weight: Weight, *, checkpoint: Callable[[], object] | None = None
) -> MeasuredWeight:
    """Read a weight, and measure it. `checkpoint` is called now and then, and may raise."""
    values = weight.read()
    found = statistics(values, bins=_BINS, checkpoint=checkpoint)
    return MeasuredWeight(weight, count_nan_inf(values), found)


def _stored(file: Path, policy: AccessPolicy) -> list[Weight]:
    tensors = [t for t in open_tensors(file, policy=policy).tensors if is_float(t.dtype)]
    uses: dict[str, WeightUse] = {}
    if is_onnx_model(file, policy=policy):
        from ..init.onnx_fans import find_uses  # these load onnx
        from ..onnx.file import open_onnx

        uses = find_uses(open_onnx(file, policy).proto, {t.name: t.shape for t in tensors})
    return [Weight(t.name, t.shape, t.read, t.file, uses.get(t.name)) for t in tensors]


def _is_mask(weight: Weight) -> bool:
    """By name, never by value: a real weight that holds Inf must stay in sight."""
    # Many GPT-2 checkpoints call their causal mask `attn.bias`.
    is_square_bias = weight.name.endswith("attn.bias") and weight.shape[:-2] == (1, 1)
    return weight.use is None and (weight.name.lower().endswith("mask") or is_square_bias)
