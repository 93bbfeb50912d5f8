"""The report of `nanscope watch`, `ns.watch` and `ns.guard`."""

from __future__ import annotations

import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, cast

from ..analysis.trace.report import TraceReport
from ..analysis.trace.results import Origin
from ..errors import NonFiniteError
from ..reports.base import Provenance, json_of
from ..reports.outline import Outline, OutlineNode, module_path
from ..tensors.picture import Picture
from ..tensors.pooling import pool
from . import text
from .results import Captured, StepPeaks, Watched, WatchOrigin


@dataclass(frozen=True, kw_only=True, repr=False)
class WatchReport(TraceReport):
    """The first harmful NaN or Inf of a running program, with the line that made it."""

    command: ClassVar[str] = "watch"

    picture: Picture | None = None
    repro: Path | None = None

    @property
    def watched(self) -> Watched:
        return cast("Watched", self.worst)

    @property
    def primary(self) -> WatchOrigin | None:
        return cast("WatchOrigin | None", self.worst.primary)

    @property
    def rank(self) -> int | None:
        """This process's, if it is one of several."""
        return self.watched.rank

    @property
    def history(self) -> tuple[StepPeaks, ...]:
        """The largest activation and gradient of the last steps."""
        return self.watched.history

    @property
    def headline(self) -> str:
        return text.headline(self.watched)

    def error(self) -> NonFiniteError:
        """The exception that carries this report."""
        error = NonFiniteError(str(self))
        error.report = self
        return error

    def _details(self) -> list[str]:
        return text.details(self.watched)

    def _origin_fields(self, origin: Origin) -> dict[str, Any]:
        own = json_of(origin, "phase step operator code via rows")
        return {**super()._origin_fields(origin), **own}

    def _json_fields(self) -> dict[str, Any]:
        watched = self.watched
        counts = "rank operators backward_passes session_calls first_step skipped_steps"
        return {
            **super()._json_fields(),
            **json_of(watched, counts),
            "harm": watched.harm and asdict(watched.harm),
            "history": [peaks._asdict() for peaks in watched.history],
        }


def report_of(
    watched: Watched, captured: Captured | None = None, device: str = "cpu"
) -> WatchReport:
    """The report on a PyTorch program, or on one that did nothing."""
    captured = captured or Captured()
    shown = captured.tensors(watched.primary.address) if watched.primary else []
    own = [one.value for one in shown if not one.is_input]
    provenance = Provenance(provider=device)
    if torch := sys.modules.get("torch"):
        versions = {**provenance.versions, "torch": str(torch.__version__)}
        provenance = replace(provenance, versions=versions)
    nodes = (
        OutlineNode(one.address, (phase.label, *module_path(one.module)), one.sources)
        for one, phase in zip(watched.timeline, watched.phases, strict=True)
    )
    return WatchReport(
        outline=Outline(tuple(nodes)),
        sets=(watched,),
        source=captured,
        picture=pool(own[0]) if own else None,
        warnings=watched.warnings,
        provenance=provenance,
    )
