"""The report of `nanscope run`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from ...models.signature import Signature
from ...reports.base import json_of
from ...reports.sets import NodeFinding, SetsReport
from . import text
from .results import OutputCheck, SetCheck

_OUTPUT_KEYS = "name dtype shape nan_count pos_inf_count neg_inf_count max_abs_error relative_error"


@dataclass(frozen=True, kw_only=True, repr=False)
class RunReport(SetsReport[SetCheck]):
    """A model's outputs, and whether onnxruntime and the reference agree on them."""

    command: ClassVar[str] = "run"

    signature: Signature
    written: tuple[str, ...] = ()  # a sentence on each file that was asked for

    @property
    def provider(self) -> str | None:
        return self.provenance.provider

    @property
    def outputs(self) -> tuple[OutputCheck, ...]:
        return self.worst.outputs

    @property
    def divergences(self) -> tuple[NodeFinding, ...]:
        return self.worst.divergences

    @property
    def unchecked(self) -> tuple[NodeFinding, ...]:
        return self.worst.unchecked

    def _answer(self) -> str:
        which = f"; worst of {len(self.sets)} input sets: {self.worst.label}"
        return text.headline(self.worst) + (which if len(self.sets) > 1 else "")

    def _details(self) -> list[str]:
        lines = [*text.details(self.worst, self.cpu_nodes), *self._set_lines()]
        return [*lines, "", f"Ran on {self.provider}.", *self.written]

    def _set_fields(self, result: SetCheck) -> dict[str, Any]:
        return {
            "outputs": [
                json_of(output, _OUTPUT_KEYS)
                | {"tolerance": output.tolerance and output.tolerance.relative}
                | {"reason": output.reason}
                for output in result.outputs
            ],
            "nodes_compared": len(result.nodes),
            "divergences": [one.json() for one in result.divergences],
            "unchecked": [one.json() for one in result.unchecked],
            "explanations": result.explanations,
        }
