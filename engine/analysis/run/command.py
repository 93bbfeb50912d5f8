"""What a run is asked to do. It is light to import, and is sent to the worker."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ...access import PathLike
from ...file_versions import FileVersion
from ...models.job import Job
from ...onnx.address import Address
from ...reports.sourcing import tied_to_files, unchanged
from ...reports.tensors import Fetched
from .report import RunReport


@dataclass(frozen=True, slots=True)
class RunCommand:
    """`nanscope run`, and the source of its report's tensors."""

    job: Job
    check: bool = True  # against the reference
    every_node: bool = False
    tolerance: float | None = None
    save: PathLike | None = None
    repro: PathLike | None = None
    force: bool = False
    expect: object = None  # a path, a dict of arrays, an array, or a list of those
    shown_steps: tuple[int, ...] = ()  # as a source: the step of each set that the report is of
    optimise: bool = True  # as a source: whether those steps' plain runs were optimised
    versions: Collection[FileVersion] = field(default=(), compare=False)  # as a source: those read

    def run(self) -> RunReport:
        """Do the run and its check, in this process."""
        from .analysis import run

        return tied_to_files(run, self)

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        """A node's outputs on onnxruntime, each with the reference's, and then its inputs."""
        from .node_tensors import node_tensors

        with unchanged(self.versions):
            return node_tensors(self, address, set_index)
