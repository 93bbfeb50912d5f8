"""What a watch finds: the trace's origins, with the moment and the line that made them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ..analysis.trace.results import Origin, Record, SetTrace
from ..onnx.address import Address
from ..reports.base import Verdict
from ..reports.tensors import Fetched
from ..tensors.dtypes import Array
from ..wording import some


class Phase(StrEnum):
    """The part of a training step."""

    FORWARD = "forward"
    BACKWARD = "backward"
    OPTIMISER = "optimiser"

    @property
    def label(self) -> str:
        return "update" if self is Phase.OPTIMISER else f"{self} pass"


@dataclass(frozen=True, slots=True, kw_only=True)
class WatchOrigin(Origin):
    """An origin in a running program. Its `source` is FILE:LINE in the user's own code."""

    phase: Phase
    step: int
    operator: str | None = None  # "aten.div.Tensor"
    code: str = ""  # the text of the source line
    via: str | None = None  # FILE:LINE in a library, or in a custom backward function
    rows: tuple[int, ...] = ()  # of the batch
    is_remote: bool = False  # the values came from another process

    @property
    def destination(self) -> str:
        return some(self.outputs, 2)

    @property
    def moment(self) -> str:
        return f"the {self.phase.label} of step {self.step}"


class StepPeaks(NamedTuple):
    """The largest finite magnitudes of one step; None where nothing was measured."""

    step: int
    activation: float | None
    gradient: float | None


@dataclass(frozen=True, slots=True)
class Harm:
    """What NaN or Inf reached, and when."""

    victims: tuple[str, ...]  # "the loss", "the gradient of fc.weight"
    step: int


@dataclass(frozen=True, kw_only=True)
class Watched(SetTrace):
    """All that one watch saw. The timeline is of the primary origin's step, or of the last."""

    origins: tuple[Origin, ...] = ()
    primary: Origin | None = None
    timeline: tuple[Record, ...] = ()
    plain_run_finite: bool | None = None
    failure: str | None = None
    forecast: None = None
    has_data: bool = True

    harm: Harm | None = None
    gap: str | None = None  # work that went unchecked, and so forbids `clean`
    operators: int = 0
    backward_passes: int = 0
    session_calls: int = 0
    first_step: int = 0
    skipped_steps: int = 0  # by GradScaler
    history: tuple[StepPeaks, ...] = ()
    rank: int | None = None
    phases: tuple[Phase, ...] = ()  # of each record of the timeline

    @property
    def parts(self) -> tuple[tuple[int, str], ...]:
        return tuple((self.phases.index(one), one.label) for one in dict.fromkeys(self.phases))

    @property
    def step(self) -> int | None:
        if isinstance(self.primary, WatchOrigin):
            return self.primary.step
        return self.harm.step if self.harm else None

    @property
    def has_values(self) -> bool:
        return bool(self.operators or self.session_calls)

    @property
    def finding(self) -> Verdict:
        if self.harm:
            return Verdict.NON_FINITE
        return Verdict.INCOMPLETE if self.failure or self.gap else Verdict.CLEAN


@dataclass(frozen=True, slots=True)
class Captured:
    """Tensors copied from the program, which cannot be run again as a model can."""

    at_origins: Mapping[Address, list[Fetched]] = field(default_factory=dict)
    inputs: Mapping[str, Array] = field(default_factory=dict)  # of the step

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        """An origin's result, and then its operands. Other operators have none."""
        return self.at_origins.get(address, [])
