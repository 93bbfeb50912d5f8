"""The result of a trace."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from nanscope.engine.analysis.notes import generated_elsewhere
from nanscope.engine.analysis.trace import text
from nanscope.engine.analysis.trace.results import Origin, SetTrace, worst_set
from nanscope.engine.models.job import Job
from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.tensors.picture import Picture

_HEADROOMS_IN_JSON = 50


@dataclass(frozen=True, kw_only=True, repr=False)
class TraceReport(Report):
    """Every origin of NaN and Inf. With several input sets, its attributes describe the worst."""

    command: ClassVar[str] = "trace"

    sets: tuple[SetTrace, ...]
    job: Job
    picture: Picture | None  # of the primary origin's tensor
    repro: Path | None
    lists_all: bool = False

    @property
    def worst(self) -> SetTrace:
        return self.sets[worst_set(self.sets)]

    @property
    def verdict(self) -> Verdict:
        return self.worst.verdict

    @property
    def origins(self) -> tuple[Origin, ...]:
        return self.worst.origins

    @property
    def primary(self) -> Origin | None:
        return self.worst.primary

    @property
    def plain_run_finite(self) -> bool | None:
        return self.worst.plain_run_finite

    @property
    def headline(self) -> str:
        worst = self.worst
        others = ((one.label, one.generated_inputs) for one in self.sets if one is not worst)
        return text.headline(worst) + generated_elsewhere(others)

    def _details(self) -> list[str]:
        provider = self.provenance.provider
        lines = text.details(self.worst, self.job, provider, lists_all=self.lists_all)
        if self.repro is not None:
            lines.append(f"The repro is in {self.repro}")
        if len(self.sets) > 1:
            lines += ["", *text.set_lines(self.sets, self.worst)]
        return lines

    def _json_fields(self) -> dict[str, Any]:
        return {
            "provider": self.provenance.provider,
            **_set_fields(self.worst),
            "sets": [
                {"label": one.label, "verdict": one.verdict, **_set_fields(one)}
                for one in self.sets
            ],
        }


def _set_fields(trace: SetTrace) -> dict[str, Any]:
    forecast = trace.forecast and {
        "dtype": trace.forecast.dtype,
        "headroom": [asdict(row) for row in trace.forecast.headroom[:_HEADROOMS_IN_JSON]],
        "flushed": [asdict(row) for row in trace.forecast.flushed],
        "saturated": trace.forecast.saturated,
    }
    return {
        "generated_inputs": trace.generated_inputs,
        "plain_run_finite": trace.plain_run_finite,
        "primary": trace.primary and trace.primary.name,
        "primary_id": trace.primary and trace.primary.id,
        "origins": [_origin_fields(origin) for origin in trace.origins],
        "failure": trace.failure,
        "forecast": forecast,
    }


def _origin_fields(origin: Origin) -> dict[str, Any]:
    shared = (
        *("id", "name", "kind", "op_type", "cause", "fate"),
        *("nan_count", "pos_inf_count", "neg_inf_count", "within", "iteration"),
        *("dtype", "shape", "first_place", "operands", "detail", "pattern"),
        *("fate_node", "outputs", "module", "source"),
    )
    return {
        **{key: getattr(origin, key) for key in shared},
        "optimised": origin.site.optimised,
        "advice": text.advice(origin),
    }
