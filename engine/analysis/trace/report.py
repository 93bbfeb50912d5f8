"""The report of `nanscope trace`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ...reports.base import json_of
from ...reports.sets import SetsReport
from ...tensors.picture import Picture
from ...wording import number
from . import text
from .results import Forecast, Origin, SetTrace

_HEADROOMS_IN_JSON = 50
_ORIGIN_KEYS = """id name kind op_type cause fate nan_count pos_inf_count neg_inf_count within
    iteration dtype shape first_place operands detail pattern fate_node outputs module source
    wrong_count"""


@dataclass(frozen=True, kw_only=True, repr=False)
class TraceReport(SetsReport[SetTrace]):
    """Every origin of NaN and Inf in a model, with its cause and its fate."""

    command: ClassVar[str] = "trace"

    picture: Picture | None  # of the primary origin's tensor
    repro: Path | None
    next_command: str = ""  # shown if a fix would help
    lists_all: bool = False

    @property
    def origins(self) -> tuple[Origin, ...]:
        return self.worst.origins

    @property
    def primary(self) -> Origin | None:
        return self.worst.primary

    @property
    def plain_run_finite(self) -> bool | None:
        return self.worst.plain_run_finite

    def _answer(self) -> str:
        return text.headline(self.worst)

    def _details(self) -> list[str]:
        provider = self.provenance.provider
        lines = text.details(self.worst, self.next_command, provider, lists_all=self.lists_all)
        if self.repro is not None:
            lines.append(f"The repro is in {self.repro}")
        return lines + self._set_lines() + self._provider_lines()

    def _set_remark(self, result: SetTrace) -> str:
        remark = f", {result.primary.address.label}" if result.primary else ""
        if result.forecast:
            remark += f", least headroom {number(result.forecast.least_headroom)}×"
        return remark

    def _set_fields(self, result: SetTrace) -> dict[str, Any]:
        return {
            "plain_run_finite": result.plain_run_finite,
            "primary": result.primary and result.primary.name,
            "primary_id": result.primary and result.primary.id,
            "origins": [self._origin_fields(origin) for origin in result.origins],
            "failure": result.failure,
            "forecast": result.forecast and _forecast_fields(result.forecast),
        }

    def _origin_fields(self, origin: Origin) -> dict[str, Any]:
        return {
            **json_of(origin, _ORIGIN_KEYS),
            "fate_module": origin.fate_at and origin.fate_at.module,
            "optimised": origin.address.optimised,
            "advice": text.advice(origin),
        }


def _forecast_fields(forecast: Forecast) -> dict[str, Any]:
    tightest, flushed = forecast.headroom[:_HEADROOMS_IN_JSON], forecast.flushed
    return {
        "dtype": forecast.dtype,
        "headroom": [json_of(row, "name module largest headroom") for row in tightest],
        "flushed": [json_of(row, "name module count total_elements largest") for row in flushed],
        "saturated": [address.name for address in forecast.saturated],
    }
