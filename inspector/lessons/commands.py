"""What `ns` stands for when the dashboard runs a lesson: the commands, in the page's worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from nanscope.engine.access import AccessPolicy
from nanscope.engine.models.job import Job, ModelSource

if TYPE_CHECKING:
    from nanscope.engine.analysis.diff.text import DiffReport
    from nanscope.engine.analysis.fix.results import FixReport
    from nanscope.engine.analysis.run.results import RunReport
    from nanscope.engine.analysis.trace.report import TraceReport
    from nanscope.workspace.work import Request


@dataclass(frozen=True, slots=True)
class Commands:
    """Each method is called as the public function of its name is."""

    request: Request
    policy: AccessPolicy

    def run(self, model: ModelSource, inputs: Mapping[str, Any], *, no_check: bool) -> RunReport:
        return cast(
            "RunReport", self._call("run.analysis:check", model, inputs, check=not no_check)
        )

    def trace(self, model: ModelSource, inputs: Mapping[str, Any]) -> TraceReport:
        return cast("TraceReport", self._call("trace.analysis:trace", model, inputs))

    def diff(self, a: ModelSource, b: ModelSource, inputs: Mapping[str, Any]) -> DiffReport:
        return cast("DiffReport", self._call("diff.analysis:diff", a, inputs, other=b))

    def fix(self, model: ModelSource, inputs: Mapping[str, Any], *, margin: float) -> FixReport:
        return cast("FixReport", self._call("fix.analysis:fix", model, inputs, margin=margin))

    def _call(
        self, target: str, model: ModelSource, inputs: Mapping[str, Any], **options: object
    ) -> object:
        job = Job(model, (inputs,), policy=self.policy)
        return self.request.call(f"nanscope.engine.analysis.{target}", job, **options)
