"""The Tensors tab: every tensor of the open files, worst first, and the explorer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import holoviews as hv

from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.analysis.scan.memory import scan_arrays
from nanscope.engine.analysis.scan.overview import Layer, layers, worst_first
from nanscope.engine.analysis.scan.reopening import Reopener
from nanscope.engine.analysis.scan.report import ScanReport, TensorScan

from ...markup import elements as markup
from ...plots.overview import bad_share_by_layer, largest_by_layer
from ...present import scan as scan_page
from ...present.content import Page
from ...present.page import page_of
from ...widgets.component import Component
from ...widgets.download import SavePage
from ...widgets.explorer import TensorExplorer
from ...widgets.layout import card, plot, stack, toolbar
from ...widgets.table import Table
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.state import Tab, Workspace
from ...workspace.work import Request
from .options import ReadingForm
from .repair import RepairForm

# One under another, unless there is a table and the heatmap keeps enough width beside it.
_SIDE_BY_SIDE = """
@container (min-width: 1150px) {
  :host(.ns-listed) {
    display: grid !important; grid-template: auto 1fr / 500px minmax(0, 1fr); align-items: start;
  }
  :host(.ns-listed) > .ns-explorer { grid-area: 1 / 2 / span 2; }
}"""


@dataclass(frozen=True, slots=True)
class _ScanTable:
    """A report, arranged for the tab while still off the UI thread."""

    report: ScanReport
    load: scan_page.Loader
    tensors: list[TensorScan]
    columns: list[str]
    rows: list[tuple[object, ...]]
    layers: list[Layer]

    @classmethod
    def of(cls, report: ScanReport, load: scan_page.Loader) -> _ScanTable:
        tensors = worst_first(report.tensors)
        columns, rows = scan_page.table_columns(tensors), scan_page.table_rows(tensors)
        return cls(report, load, tensors, columns, rows, layers(report.tensors))


class TensorsView(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._scanned: _ScanTable | None = None
        self.task, self.banner, self._problems = Task(workspace), Text(), Text()
        self.reading = ReadingForm(self._scan)
        self.table = self._new_table(scan_page.table_columns([]))
        self.explorer = TensorExplorer(workspace)
        self.repair = RepairForm(workspace)
        self._title = Text()
        self._overview = stack(Text())  # Bokeh warns of an empty layout
        self._overview_card = card("Layer by layer", self._overview)
        self._table_card = card("", self.table)
        heading = toolbar(self._title, SavePage(workspace, self._page))
        self._cards = stack(
            self._table_card,
            card("", heading, self.explorer, css_classes=["ns-explorer"]),
            stack(self._overview_card, self.repair),
            stylesheets=[_SIDE_BY_SIDE],
        )
        self._results = stack(self._cards, visible=False, styles={"container-type": "inline-size"})
        self._layout = stack(self.banner, self._problems, self.task, self.reading, self._results)
        workspace.follow(Tab.TENSORS, self._open, "files", "arrays", "report")

    def _new_table(self, columns: list[str]) -> Table:
        table = Table(columns, searchable=True, max_height=400)
        table.param.watch(self._select, "selected")
        return table

    def _open(self) -> None:
        self.reading.reset()
        self._scan(self._workspace.take_report(ScanReport))

    def _scan(self, given: ScanReport | None = None) -> None:
        workspace = self._workspace
        files, arrays, policy = workspace.files, workspace.arrays, workspace.policy
        typed = self.reading.keywords()

        def work(request: Request) -> _ScanTable:
            if arrays and given is None:
                in_memory = scan_arrays(arrays, progress=request.progress)
                return _ScanTable.of(in_memory, lambda scan: (arrays[scan.name], ()))
            report = given or scan_files(files, progress=request.progress, policy=policy, **typed)
            return _ScanTable.of(report, scan_page.file_loader(Reopener(report, policy)))

        self._scanned = None
        self.banner.object = self._problems.object = ""
        self._results.visible = False
        self.explorer.clear()
        self.task.start(work, self._draw, label="Scanning")

    def _draw(self, scanned: _ScanTable) -> None:
        self._scanned, report = scanned, scanned.report
        notes = list(report.warnings)
        if report.passed_over:
            notes.append(scan_page.passed_over(report))
        self.banner.object = markup.verdict_banner(report.verdict, report.headline, notes)
        self._problems.object = scan_page.problems(report)
        if report.errors and self._workspace.files:
            self.reading.offer([error.message for error in report.errors])
        self._table_card.visible = several = len(scanned.tensors) > 1
        self._cards.css_classes = ["ns-stack", *(["ns-listed"] if several else [])]
        self._results.visible = bool(scanned.tensors)
        self.table.show(scanned.rows, columns=scanned.columns)
        self._draw_overview(scanned)

    def _draw_overview(self, scanned: _ScanTable) -> None:
        self._overview_card.visible = several = len(scanned.layers) > 1
        if not several:
            return  # a change of children would make Bokeh walk the whole page
        figures = [largest_by_layer(scanned.layers)]
        if scanned.report.counts.has_issues:
            figures.insert(0, bad_share_by_layer(scanned.layers))
        for figure in figures:
            hv.streams.Tap(source=figure, subscribers=[self._choose_layer])
        self._overview.objects = [*map(plot, figures)]

    def _choose_layer(self, x: float | None, **_: object) -> None:
        if self._scanned and x is not None and 0 <= round(x) < len(self._scanned.layers):
            worst = self._scanned.layers[round(x)].tensors[0]
            self.table.selected = next(i for i, t in enumerate(self._scanned.tensors) if t is worst)

    def _select(self, event: Any) -> None:
        scanned = self._scanned
        if scanned is None or event.new is None or not 0 <= event.new < len(scanned.tensors):
            return
        tensor = scanned.tensors[event.new]
        name = markup.html('<h2 class="ns-title">{}</h2>', tensor.name)
        self._title.object = name + scan_page.describe(tensor)
        self.explorer.load(lambda _: scanned.load(tensor))
        on_disk = bool(scanned.report.provenance.files)
        repairable = any(t.file == tensor.file and t.counts.has_issues for t in scanned.tensors)
        self.repair.show(tensor.file if on_disk and repairable else None)

    def _page(self) -> Page | None:
        if (scanned := self._scanned) is None:
            return None
        return page_of(scanned.report, scan_page.sections(scanned.report, scanned.load))
