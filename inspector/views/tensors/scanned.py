"""A scan, arranged for a page while still off the UI thread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from markupsafe import Markup

from nanscope.engine.analysis.scan.memory import scan_arrays, snapshot
from nanscope.engine.analysis.scan.overview import worst_first
from nanscope.engine.analysis.scan.report import ScanReport, TensorScan

from ...markup.elements import breakable, html, verdict_banner
from ...present import scan as scan_page
from ...widgets.table import EncodedRows
from ...workspace.work import Request


@dataclass(frozen=True, slots=True)
class Scanned:
    report: ScanReport
    load: scan_page.Loader
    banner: Markup
    tensors: list[TensorScan]  # worst first
    columns: list[str]
    rows: EncodedRows

    @classmethod
    def of(cls, report: ScanReport, load: scan_page.Loader) -> Scanned:
        notes = [*report.warnings, *([scan_page.passed_over(report)] if report.passed_over else [])]
        banner = verdict_banner(report.verdict, report.headline, notes)
        tensors = worst_first(report.tensors)
        rows = EncodedRows.of(scan_page.table_rows(tensors))
        return cls(report, load, banner, tensors, scan_page.table_columns(tensors), rows)

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, object], request: Request) -> Scanned:
        report = scan_arrays(arrays, progress=request.progress)
        return cls.of(report, lambda scan: (snapshot(arrays[scan.name], scan), ()))

    def row_of(self, tensor: TensorScan | None) -> int:
        """The row of the tensor of this name and file, or else the first."""
        rows = enumerate(self.tensors)
        return next(
            (i for i, t in rows if tensor and t.name == tensor.name and t.file == tensor.file), 0
        )


def title_of(tensor: TensorScan) -> Markup:
    heading = '<div class="ns-heading"><h2 class="ns-title">{}</h2> {}</div>'
    return html(heading, breakable(tensor.name), scan_page.describe(tensor))
