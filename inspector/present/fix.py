"""The saved page of a fix."""

from __future__ import annotations

from markupsafe import Markup

from nanscope.engine.analysis.fix.report import FixReport
from nanscope.engine.wording import spell_size

from ..markup.elements import check_cell, facts, grid
from .content import Section

KEPT_COLUMNS = ("Node", "Operator", "Reason")
PLOT_TITLE = "Largest magnitude at each node"


def sections(report: FixReport) -> list[Section]:
    found = [Section("Result", [summary(report)])]
    if report.peaks:
        from ..plots.precision import precision_plot

        found.append(Section(PLOT_TITLE, [precision_plot(report)]))
    if report.sets:
        rows = ((one.label, one.relative_error, check_cell(one.problem)) for one in report.sets)
        columns = ("Input set", "Relative error", "Strict run against the float model")
        found.append(Section("Verification", [grid(columns, rows)]))
    if report.kept:
        found.append(Section(kept_title(report), [grid(KEPT_COLUMNS, kept_rows(report))]))
    return found


def summary(report: FixReport) -> Markup:
    known: dict[str, object] = {}
    repairs = report.quantised is not None
    if report.sizes is not None:
        known["Size, from the float model's" if repairs else "Size"] = " → ".join(
            map(spell_size, report.sizes)
        )
    if report.error_before is not None:
        known["Error before"] = report.error_before
    if report.sets:
        known["Relative error"] = report.relative_error
        known["Nodes still quantised" if repairs else "Nodes in float16"] = report.converted
        known[kept_title(report)] = len(report.kept)
    known["Tolerance"] = report.tolerance
    if not repairs:
        known["Margin"] = report.margin
    if report.output is not None:
        known["Written to"] = str(report.output)
    return facts(known)


def kept_title(report: FixReport) -> str:
    return "Nodes in float32" if report.quantised is None else "Nodes back in float"


def kept_rows(report: FixReport) -> list[tuple[object, ...]]:
    return [(kept.address.label, kept.op_type, kept.reason) for kept in report.kept]
