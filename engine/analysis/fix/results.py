"""What a fix finds: which nodes stay float32 and why, and how close the result is."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from ...onnx.address import Address, Addressed
from ...reports.base import Verdict
from ...reports.sets import SetResult
from ...wording import counted, figure, some


class Ground(StrEnum):
    """The kinds of reason for which a node is float32. Each value reads after a count of nodes."""

    RANGE = "too close to float16's limit of 65,504"
    UNDERFLOW = "too small for float16"
    COARSE = "too coarse for a Softmax or a sine"
    INTEGERS = "on the way to a cast to integers"
    ACCURACY = "needed to meet the tolerance"
    STEADY = "guarding against inputs that magnify rounding"
    RANDOM = "drawing random numbers"
    NOT_RUN = "not run by these inputs"
    AROUND_NOT_RUN = "around a branch or body that was not run"
    OPERATOR = "not convertible"
    ALREADY = "float32 already"
    REGION = "completing a float32 region"


@dataclass(frozen=True, slots=True)
class Kept(Addressed):
    """A node that computes in float32."""

    ground: Ground
    reason: str


class KeptName(str):
    """A node that was put back in float. As a string, it is what `nodes_to_exclude` wants."""

    ground = Ground.ACCURACY
    address: Address
    reason: str
    effect: float  # of its layer on the outputs

    @classmethod
    def of(cls, exclude_as: str, address: Address, reason: str, effect: float) -> KeptName:
        kept = cls(exclude_as)
        kept.address, kept.reason, kept.effect = address, reason, effect
        return kept

    @property
    def name(self) -> str:
        return self.address.name

    @property
    def op_type(self) -> str | None:
        return self.address.op_type

    @property
    def module(self) -> str | None:
        return self.address.module


@dataclass(frozen=True, slots=True)
class Peak(Addressed):
    """The largest finite magnitude that a node reads or writes in the float32 run."""

    largest: float
    kept: bool


@dataclass(frozen=True, slots=True)
class Trial:
    """The strict runs of the new model on inputs varied from the given ones."""

    sets: int = 0
    dropped: int = 0  # the further ones that float32 itself could not run
    relative_error: float = 0.0  # of the worst
    exact_rows: tuple[str, ...] = ()  # the look-ups whose commonest row stays float32

    def __str__(self) -> str:
        broken = f" ({self.dropped} more broke float32 itself)" if self.dropped else ""
        if not self.sets:
            why = "float32 itself broke on each" if self.dropped else "none could be made"
            return f"Not tried on varied inputs: {why}."
        error = figure(self.relative_error, 2)
        rows = f" The commonest row of {some(self.exact_rows)} stays float32."
        tried = f"Also tried on {counted(self.sets, 'varied input set')}{broken}"
        return f"{tried}: relative error {error} at worst.{rows if self.exact_rows else ''}"


@dataclass(frozen=True, kw_only=True)
class SetVerification(SetResult):
    """The strict run of the new model on one input set, against the float32 run."""

    relative_error: float  # of the worst output
    problem: str | None

    @property
    def finding(self) -> Verdict:
        return Verdict.FAILED if self.problem else Verdict.VERIFIED

    @property
    def has_values(self) -> bool:
        return True  # a set without any has failed the fix before its model was made

    @property
    def closeness(self) -> tuple[float, ...]:
        return (self.relative_error,)
