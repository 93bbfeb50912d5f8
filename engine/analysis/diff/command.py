"""What a diff is asked to do. It is light to import, and is sent to the worker."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...file_versions import FileVersion
from ...models.job import Job
from ...onnx.address import Address
from ...reports.sourcing import tied_to_files, unchanged
from ...reports.tensors import Fetched
from .report import DiffReport


@dataclass(frozen=True, slots=True)
class DiffCommand:
    """`nanscope diff`, and the source of its report's tensors."""

    job: Job  # its model is A, the reference
    other: Any  # B: like A, a model, a tensor file or a dict of arrays
    tolerance: float | None = None
    shown_steps: tuple[int, ...] = ()  # as a source: the step of each set that the report is of
    versions: Collection[FileVersion] = field(default=(), compare=False)  # as a source: those read

    def run(self) -> DiffReport:
        """Do the diff, in this process."""
        from .analysis import diff

        return tied_to_files(diff, self)

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        """B's tensors, with A's as their references. In a loop, the worst iteration."""
        from .tensor_pair import tensor_pairs

        with unchanged(self.versions):
            return tensor_pairs(self, address, set_index)
