"""The saved page of a watch: the trace's, with the origin's operands and the steps before."""

from __future__ import annotations

from nanscope.engine.tensors.pooling import pool
from nanscope.engine.watch.report import WatchReport
from nanscope.engine.watch.results import Captured

from . import trace
from .content import Section

HISTORY_TITLE = "Largest finite values of each step"
_OPERANDS_SHOWN = 3


def sections(report: WatchReport) -> list[Section]:
    from ..plots.heatmap import heatmap
    from ..plots.history import has_history, history_key, history_strip

    added = []
    if report.primary is not None and isinstance(report.source, Captured):
        operands = [one for one in report.source.tensors(report.primary.address) if one.is_input]
        for one in operands[:_OPERANDS_SHOWN]:
            added.append(Section(f"Its operand “{one.name}”", [heatmap(pool(one.value))]))
    if has_history(report.history):
        strip = history_strip(report.history, report.step)
        added.append(Section(HISTORY_TITLE, [history_key(report.history), strip]))
    shared = trace.sections(report)
    lead = bool(report.primary) + bool(report.worst.failure)
    return [*shared[:lead], *added, *shared[lead:]]
