"""A whole checkpoint at a glance: its tensors worst first, and its layers in order."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...tensors.dtypes import is_integer
from ...tensors.results import Counts
from .report import TensorScan

MAX_LAYERS = 200

_UP_TO_A_NUMBER = re.compile(r"(?:^|.*?[./_])\d+(?=[./])")
_LAST_PART = re.compile(r"(?<=.)[./][^./]*$")


@dataclass(frozen=True, slots=True)
class Layer:
    """The tensors whose names put them in one layer."""

    name: str
    tensors: tuple[TensorScan, ...]  # worst first

    @property
    def counts(self) -> Counts:
        return sum((tensor.counts for tensor in self.tensors), Counts())

    @property
    def largest(self) -> float:
        return max(tensor.largest for tensor in self.tensors)


def worst_first(tensors: Sequence[TensorScan]) -> list[TensorScan]:
    """The tensors with NaN, then +Inf, then −Inf (often a mask), then the rest by magnitude."""

    def badness(tensor: TensorScan) -> tuple[float, ...]:
        counts = tensor.counts
        is_weight = _is_floating(tensor) and counts.total_elements > 1
        kinds = (counts.nan_count, counts.pos_inf_count, counts.neg_inf_count)
        return (*kinds, is_weight, tensor.largest if is_weight else 0)

    return sorted(tensors, key=badness, reverse=True)


def layers(tensors: Sequence[TensorScan]) -> list[Layer]:
    """The floating-point tensors grouped by name; neighbours are merged past MAX_LAYERS."""
    groups = defaultdict(list)
    for tensor in filter(_is_floating, tensors):
        groups[layer_name(tensor.name)].append(tensor)
    names = sorted(groups, key=_natural)
    step = math.ceil(len(names) / MAX_LAYERS) or 1
    runs = [names[at : at + step] for at in range(0, len(names), step)]
    return [
        Layer(
            run[0] if len(run) == 1 else f"{run[0]} … {run[-1]}",
            tuple(worst_first([tensor for name in run for tensor in groups[name]])),
        )
        for run in runs
    ]


def layer_name(tensor_name: str) -> str:
    """'h.3.attn.weight' is in 'h.3', and 'lm_head.weight' in 'lm_head'."""
    numbered = _UP_TO_A_NUMBER.match(tensor_name)
    return numbered.group() if numbered else _LAST_PART.sub("", tensor_name)


def _is_floating(tensor: TensorScan) -> bool:
    return tensor.counts.total_elements > 0 and not is_integer(tensor.dtype)


def _natural(name: str) -> list[tuple[int, str]]:
    """A key under which 'h.2' comes before 'h.10'."""
    parts = re.split(r"(\d+)", name)
    return [(len(part) if place % 2 else 0, part) for place, part in enumerate(parts)]
