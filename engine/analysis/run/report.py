"""The report of `nanscope run`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from ...models.signature import Signature
from ...onnx.address import Address
from ...reports.base import json_of
from ...reports.sets import NodeFinding, SetsReport
from . import text
from .results import OptimiserFault, OutputCheck, SetCheck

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

    @property
    def primary(self) -> Address | None:
        """The node that the answer leads with."""
        return self.worst.primary

    def _answer(self) -> str:
        return text.headline(self.worst)

    def _details(self) -> list[str]:
        lines = [*text.details(self.worst, self.cpu_nodes), *self._set_lines()]
        return [*lines, "", f"Ran on {self.provider}.", *self.written]

    def _set_fields(self, result: SetCheck) -> dict[str, Any]:
        expectation = result.expectation
        return {
            "primary": result.primary and result.primary.name,
            "expected": expectation
            and json_of(expectation, "source not_compared") | {"at_fault": result.culprit},
            "optimisation": result.optimiser and _optimiser_json(result.optimiser),
            "outputs": [
                json_of(output, _OUTPUT_KEYS)
                | {"tolerance": output.tolerance and output.tolerance.relative}
                | {"reason": output.reason, "expected": _expected_json(output)}
                for output in result.outputs
            ],
            "nodes_compared": len(result.nodes),
            "divergences": [one.json() for one in result.divergences],
            "unchecked": [one.json() for one in result.unchecked],
            "explanations": result.explanations,
        }


def _expected_json(output: OutputCheck) -> dict[str, Any] | None:
    if (check := output.expected) is None:
        return None
    keys = "max_abs_error relative_error reason"
    return json_of(check.agreement, keys) | {
        "tolerance": check.tolerance.relative,
        "reference": check.of_reference and json_of(check.of_reference, keys),
        "at_fault": output.culprit,
    }


def _optimiser_json(fault: OptimiserFault) -> dict[str, Any]:
    return json_of(fault, "level failure relative_error steps") | {
        "optimisers": fault.remedy.disabled,
        "remedy": fault.remedy.code,
        "fusions": [
            json_of(one, "name op_type module nodes fused_into steps")
            | {"relative_error": one.gap.relative_error}
            for one in fault.fusions
        ],
    }
