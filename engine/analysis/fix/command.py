"""What a fix is asked to do. It is light to import, and is sent to the worker."""

from __future__ import annotations

from dataclasses import dataclass

from ...access import PathLike
from ...models.job import Job, ModelSource
from .report import FixReport


@dataclass(frozen=True, slots=True)
class FixCommand:
    """`nanscope fix`. With no `output` nothing is written, and the report holds the model."""

    job: Job
    output: PathLike | None = None
    tolerance: float = 0.01
    margin: float = 64
    force: bool = False
    quantised: ModelSource | None = None  # a copy to repair, instead of converting to float16

    def run(self) -> FixReport:
        """Do the fix, in this process."""
        if self.quantised is not None:
            from .quantised.repair import repair

            return repair(self)
        from .analysis import fix

        return fix(self)
