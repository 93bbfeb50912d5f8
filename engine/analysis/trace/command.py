"""What a trace is asked to do. It is light to import, and is sent to the worker."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ...file_versions import FileVersion
from ...models.job import Job
from ...onnx.address import Address
from ...reports.sourcing import tied_to_files, unchanged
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
    versions: Collection[FileVersion] = field(default=(), compare=False)  # as a source: those read

    def run(self) -> TraceReport:
        """Do the trace, in this process."""
        from .analysis import trace

        return tied_to_files(trace, self)

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        """The numeric outputs of a step, and then its inputs."""
        from .analysis import tensors_at

        with unchanged(self.versions):
            return tensors_at(self, address, set_index)
