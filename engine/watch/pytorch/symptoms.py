"""The guard's cheap check, and what it can say of a fault that it could not replay."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ...analysis.trace.formulas import by_zero
from ...analysis.trace.results import Cause, Fate
from ...onnx.address import Address, Kind
from ...reports.tensors import Fetched
from ...tensors.detection import count_nan_inf
from ...tensors.locating import locations
from ...tensors.pattern import describe_bad_values
from ..results import Phase, WatchOrigin
from ..sites import Site
from .advice import vanished_epsilon
from .findings import copied
from .tensors import (
    Tensor,
    dtype_name,
    extremes,
    floats,
    holds_bad_values,
    packed,
    read_back,
    total,
)


class Symptom(NamedTuple):
    """A tensor that holds NaN or Inf."""

    role: str  # "the gradient of"
    owner: Tensor | None  # the parameter or buffer that gives it a name
    tensor: Tensor


def screen(others: Sequence[Tensor], gradients: Sequence[Tensor]) -> tuple[bool, float | None]:
    """Whether all are surely finite, and the largest gradient, from one transfer."""
    ends = [end for x in packed(gradients) for end in extremes(x)]
    values = read_back([*ends, *(total(x) for x in packed(others))])
    return all(map(math.isfinite, values)), max(map(abs, values[: len(ends)]), default=None)


def symptoms_of(role: str, owners: Sequence[Tensor], tensors: Sequence[Tensor]) -> list[Symptom]:
    """The exact test, for when the quick one fails: a sum may overflow by itself."""
    return [
        Symptom(role, owner, tensor)
        for owner, tensor in zip(owners, tensors, strict=True)
        if tensor is not None and holds_bad_values(tensor)
    ]


def spoilt_update(
    parameter: Tensor, name: str, optimiser: Any, site: Site, step: int
) -> tuple[WatchOrigin, list[Fetched]]:
    """The origin for a parameter that an optimiser made bad from finite gradients."""
    values = copied(floats(parameter))
    first = next(locations(values)).coordinates
    counts, kind = count_nan_inf(values), type(optimiser).__name__
    state = {key: x for key, x in optimiser.state.get(parameter, {}).items() if torch.is_tensor(x)}
    state = {key: x for key, x in state.items() if x.shape == values.shape}
    cause, detail = Cause.UNKNOWN, f"{name} is not finite after an update with finite gradients"
    cure = vanished_epsilon(optimiser, parameter.dtype)
    if cure and any(x[first] == 0 for x in state.values()):
        cause = by_zero(bool(parameter[first].isnan()))
        detail = f"{name} is divided by a second moment of 0"
    else:
        cure = f"Run again under `nanscope watch --from-step {step}` to see the operator."
        if not counts.nan_count:
            cause = Cause.OVERFLOW
    origin = WatchOrigin(
        Address(Kind.NODE, "update", f"{kind}'s step", "step", name.rpartition(".")[0] or None),
        id=f"{kind}'s step",
        cause=cause,
        fate=Fate.REACHES_OUTPUT,
        counts=counts,
        dtype=dtype_name(parameter.dtype),
        shape=values.shape,
        first_place=first,
        detail=detail,
        operands=(),
        pattern=describe_bad_values(values),
        outputs=(f"the parameter {name}",),
        source=site.source,
        cure=cure,
        phase=Phase.OPTIMISER,
        step=step,
        code=site.code,
    )
    operands = [Fetched(key, copied(x), is_input=True) for key, x in state.items()]
    return origin, [Fetched(name, values), *operands]
