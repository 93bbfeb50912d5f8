"""How each framework lays a weight out, and the fans that follow from that."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ..errors import UsageError


class Convention(StrEnum):
    PYTORCH = "pytorch"
    KERAS = "keras"
    JAX = "jax"

    @property
    def label(self) -> str:
        return {"pytorch": "PyTorch", "keras": "Keras", "jax": "JAX"}[self]

    @property
    def outputs_first(self) -> bool:
        """(out, in, k…) rather than (k…, in, out)."""
        return self is Convention.PYTORCH

    @property
    def cuts_normals(self) -> bool:
        """Whether the He, Glorot and LeCun normals are cut at ±2σ."""
        return self is not Convention.PYTORCH


class FanMode(StrEnum):
    FAN_IN = "fan_in"
    FAN_OUT = "fan_out"
    FAN_AVG = "fan_avg"


class Fans(NamedTuple):
    """How many inputs feed one output, and how many outputs one input feeds."""

    fan_in: int
    fan_out: int


def fans_of(shape: tuple[int, ...], convention: Convention) -> Fans:
    if len(shape) < 2:
        raise UsageError(
            f"shape {shape} has no fans, which need two axes or more: pass fan_in and fan_out"
        )
    if 0 in shape:
        raise UsageError(f"shape {shape} has a fan of zero: every axis must be at least 1")
    if convention.outputs_first:
        outputs, inputs, *kernel = shape
    else:
        *kernel, inputs, outputs = shape
    return Fans(inputs * math.prod(kernel), outputs * math.prod(kernel))


def laid_out(shape: tuple[int, ...], source: Convention, target: Convention) -> tuple[int, ...]:
    """The shape that `target` would give the same weight."""
    if source.outputs_first == target.outputs_first:
        return shape
    if source.outputs_first:
        return shape[2:] + shape[:2][::-1]
    return shape[-2:][::-1] + shape[:-2]


def as_matrix(shape: tuple[int, ...], convention: Convention) -> tuple[int, int]:
    """The rows and columns of a weight whose kernel axes are folded into its inputs."""
    if len(shape) < 2 or 0 in shape:
        raise UsageError(f"an orthogonal weight needs two axes or more, none empty, not {shape}")
    if convention.outputs_first:
        return shape[0], math.prod(shape[1:])
    return math.prod(shape[:-1]), shape[-1]


@dataclass(frozen=True, slots=True)
class WeightUse:
    """The ONNX node that multiplies by a weight, and the fans that it gives the weight."""

    node: str
    op_type: str
    fans: Fans
