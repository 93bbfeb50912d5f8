"""The report of `nanscope diff`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from ...reports.base import Verdict, json_of
from ...reports.sets import SetsReport
from ...wording import figure
from ..pairing.tensor_diff import TensorDiff
from . import text
from .results import SetDiff, Suspect

_TENSOR_KEYS = """name module role shape dtype_a dtype_b max_abs_error relative_error mismatched
    tolerance reason"""
_SUSPECT_KEYS = (
    "name op_type module within output_error local_error tensor nodes replaced_by reason"
)


@dataclass(frozen=True, kw_only=True, repr=False)
class DiffReport(SetsReport[SetDiff]):
    """How far B is from A and, for models, which nodes are to blame."""

    command: ClassVar[str] = "diff"

    labels: tuple[str, str]  # of A and B
    of_models: bool
    can_be_repaired: bool = False  # whether B is a quantised copy of A
    next_command: str = ""  # that repairs B, if it is quantised

    @property
    def tensors(self) -> tuple[TensorDiff, ...]:
        return self.worst.tensors

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        return self.worst.suspects

    def _answer(self) -> str:
        return text.headline(self.worst, "output" if self.of_models else "tensor")

    def _details(self) -> list[str]:
        lines = text.details(self.worst, of_models=self.of_models) + self._set_lines()
        lines += self._provider_lines()
        is_wanted = self.next_command and self.verdict is Verdict.DIFFERS
        return [*lines, self.next_command] if is_wanted else lines

    def _set_remark(self, result: SetDiff) -> str:
        if result.in_plain_runs:
            return " in plain runs"
        return f", relative error {figure(result.judged[0].distance)}" if result.has_values else ""

    def _json_fields(self) -> dict[str, Any]:
        fields = {"a": self.labels[0], "b": self.labels[1], **super()._json_fields()}
        return fields if self.of_models else fields | {"sets": []}

    def _set_fields(self, result: SetDiff) -> dict[str, Any]:
        return {
            "tensors": [json_of(row, _TENSOR_KEYS) for row in result.tensors],
            "suspects": [json_of(suspect, _SUSPECT_KEYS) for suspect in result.suspects],
            "only_in_a": result.only_a,
            "only_in_b": result.only_b,
            "skipped": [json_of(skipped, "name reason") for skipped in result.skipped],
            "failures": result.failures,
        }
