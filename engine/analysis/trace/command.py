"""What a trace is asked to do. It is light to import, and is sent to the worker."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...models.job import Job
from ...onnx.address import Address
from ...reports.tensors import Fetched
from .report import TraceReport


@dataclass(frozen=True, slots=True)
class TraceCommand:
    """`nanscope trace`, and the source of its report's tensors."""

    job: Job
    as_dtype: str | None = None  # trace the model as if it had been converted to this
    repro: Path | None = None
    lists_all: bool = False
    shown_steps: tuple[int, ...] = ()  # as a source: the step of each set that the report is of

    def run(self) -> TraceReport:
        """Do the trace, in this process."""
        from .analysis import trace

        return trace(self)

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        """The numeric outputs of a step, and then its inputs."""
        from .analysis import tensors_at

        return tensors_at(self, address, set_index)
