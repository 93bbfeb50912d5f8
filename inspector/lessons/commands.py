"""What `ns` stands for when the dashboard runs a lesson: the commands, in the page's worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nanscope.engine.access import AccessPolicy
from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.diff.report import DiffReport
from nanscope.engine.analysis.fix.command import FixCommand
from nanscope.engine.analysis.fix.report import FixReport
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.run.report import RunReport
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.models.job import Job, ModelSource
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.tensors import Fetched, TensorSource

from ..workspace.work import Request


@dataclass(frozen=True, slots=True)
class Commands:
    """nanscope's commands, run in a page's worker. Each takes what the public function does."""

    request: Request
    policy: AccessPolicy

    def run(self, model: ModelSource, inputs: Mapping[str, Any], *, no_check: bool) -> RunReport:
        return self.request.call(RunCommand(self._job(model, inputs), check=not no_check).run)

    def trace(self, model: ModelSource, inputs: Mapping[str, Any]) -> TraceReport:
        report = self.request.call(TraceCommand(self._job(model, inputs)).run)
        return replace(report, source=report.source and _InWorker(report.source, self.request))

    def diff(self, a: ModelSource, b: ModelSource, inputs: Mapping[str, Any]) -> DiffReport:
        return self.request.call(DiffCommand(self._job(a, inputs), b).run)

    def fix(self, model: ModelSource, inputs: Mapping[str, Any], *, margin: float) -> FixReport:
        return self.request.call(FixCommand(self._job(model, inputs), margin=margin).run)

    def _job(self, model: ModelSource, inputs: Mapping[str, Any]) -> Job:
        return Job(model, (inputs,), policy=self.policy)


@dataclass(frozen=True, slots=True)
class _InWorker:
    """A report's source, which runs its model again in the page's worker."""

    source: TensorSource
    request: Request

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        return self.request.call(partial(self.source.tensors, address, set_index))
