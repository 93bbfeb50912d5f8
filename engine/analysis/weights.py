"""A trained weight beside the schemes that it may have started from."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nanscope.engine.access import AccessPolicy
from nanscope.engine.files.reading import is_onnx_model, open_tensors
from nanscope.engine.init.conventions import Convention, Fans, fans_of
from nanscope.engine.init.onnx_fans import Use, find_use
from nanscope.engine.init.schemes import Initialiser, Law
from nanscope.engine.tensors.arrays import as_array
from nanscope.engine.tensors.detection import count_nan_inf
from nanscope.engine.tensors.dtypes import is_float
from nanscope.engine.tensors.results import Counts
from nanscope.engine.tensors.statistics import Statistics, statistics

_BINS = 1024  # many, since a few outliers can leave the bulk only a small part of the range


@dataclass(frozen=True, slots=True)
class Weight:
    """A float tensor with two axes or more, not read yet."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], object]
    file: Path | None = None


@dataclass(frozen=True, slots=True)
class MeasuredWeight:
    weight: Weight
    counts: Counts
    statistics: Statistics | None  # None where no value is finite
    use: Use | None

    def fans(self, convention: Convention) -> Fans:
        return self.use.fans if self.use else fans_of(self.weight.shape, convention)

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
    stored = [tensor for file in files for tensor in open_tensors(file, policy=policy).tensors]
    held = {name: as_array(values) for name, values in arrays.items()}
    weights = [
        *(Weight(t.name, t.shape, t.read, t.file) for t in stored if is_float(t.dtype)),
        *(Weight(n, x.shape, partial(as_array, x)) for n, x in held.items() if is_float(x.dtype)),
    ]
    return [weight for weight in weights if len(weight.shape) >= 2 and 0 not in weight.shape]


def measure_weight(
    weight: Weight, policy: AccessPolicy, *, checkpoint: Callable[[], object] | None = None
) -> MeasuredWeight:
    use = None
    if weight.file and is_onnx_model(weight.file, policy=policy):
        from nanscope.engine.files.onnx_file import open_onnx  # loads onnx

        use = find_use(open_onnx(weight.file, policy).proto, weight.name, weight.shape)
    values = weight.read()
    found = statistics(values, bins=_BINS, checkpoint=checkpoint)
    return MeasuredWeight(weight, count_nan_inf(values), found, use)
