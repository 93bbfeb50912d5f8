"""The Tensors tab: every tensor of the open files, worst first, and the explorer."""

from __future__ import annotations

from functools import partial

import holoviews as hv
import panel as pn
from panel.viewable import Viewable

from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.analysis.scan.overview import layers
from nanscope.engine.analysis.scan.reopening import Reopener
from nanscope.engine.analysis.scan.report import ScanReport, TensorScan
from nanscope.engine.errors import FileChangedError
from nanscope.engine.file_versions import check_all
from nanscope.engine.files.options import NO_OPTIONS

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
from ...widgets.when_seen import WhenSeen
from ...workspace.read_files import ReadFiles, read_by
from ...workspace.result import FileGuard, handed_in
from ...workspace.state import Tab, Workspace
from ...workspace.work import Request
from .options import ReadingForm
from .repair import RepairForm
from .scanned import Scanned, title_of

# One under another, unless there is a table and the heatmap keeps enough width beside it.
_SIDE_BY_SIDE = """
@container (min-width: 1150px) {
  :host(.ns-listed) {
    display: grid !important; align-items: start;
    grid-template: auto 1fr / minmax(0, 2fr) minmax(0, 3fr);
  }
  :host(.ns-listed) > .ns-explorer { grid-area: 1 / 2 / span 2; }
}"""
_HEATMAP_HEIGHT = "clamp(260px, 100vh - 300px, 820px)"
_TABLE_HEIGHT = "clamp(200px, 100vh - 185px, 520px)"


class TensorsView(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._scanned: Scanned | None = None
        self._guard = FileGuard(workspace, self._outdate)
        self._left: TensorScan | None = None  # the choice when its file was found changed
        self._just_kept: TensorScan | None = None  # the choice that a new scan has carried over
        self.task, self.banner, self._problems = Task(workspace), Text(), Text()
        self.reading = ReadingForm(self._scan)
        self.table = Table([], searchable=True, max_height=_TABLE_HEIGHT)
        self.explorer = TensorExplorer(workspace, height=_HEATMAP_HEIGHT)
        self.repair = RepairForm(workspace)
        self.again = pn.widgets.Button(label="Scan again", on_click=lambda _: self._scan_again())
        self._title = Text()
        self._overview, repair = WhenSeen(workspace, height=350), WhenSeen(workspace, height=1)
        repair.show(lambda: self.repair)
        self._table_card = card("", self.table)
        save = SavePage(workspace, self._page, lambda: self._scanned is not None)
        heading = toolbar(
            self._title, self.reading.offer, self.again, save, css_classes=["ns-small"]
        )
        self._cards = stack(
            self._table_card,
            card("", heading, self.explorer, css_classes=["ns-explorer"]),
            stack(self._overview, repair),
            stylesheets=[_SIDE_BY_SIDE],
        )
        self._results = stack(self._cards, visible=False, styles={"container-type": "inline-size"})
        self._layout = stack(self.banner, self._problems, self.task, self.reading, self._results)
        self.table.param.watch(self._select, "selected")
        workspace.follow(Tab.TENSORS, self._open, "files", "arrays", "report")
        workspace.param.watch(lambda _: self._scan_again(), "reopened")

    @property
    def _chosen(self) -> TensorScan | None:
        tensors, index = self._scanned.tensors if self._scanned else [], self.table.selected
        return tensors[index] if index is not None and 0 <= index < len(tensors) else None

    def _open(self) -> None:
        given = self._workspace.take_report(ScanReport)
        self.reading.reset(given.read_options if given else NO_OPTIONS)
        self._scan(given)

    def _scan_again(self) -> None:
        self._scan(keep=self._chosen or self._left)

    def _scan(self, given: ScanReport | None = None, *, keep: TensorScan | None = None) -> None:
        """Scan, or show the report given. `keep` is the tensor to choose if it is still there."""
        workspace = self._workspace
        files, arrays, policy = workspace.files, workspace.arrays, workspace.policy
        typed = self.reading.keywords()

        def work(request: Request) -> tuple[Scanned, ReadFiles | None]:
            if given is not None:
                report, read = handed_in(given)
            elif arrays:
                return Scanned.of_arrays(arrays, request), None
            else:
                before = ReadFiles.at(files)
                report = scan_files(files, progress=request.progress, policy=policy, **typed)
                read = before.also(read_by(report))
            return Scanned.of(report, scan_page.file_loader(Reopener(report, policy))), read

        self._clear()
        self.task.start(work, lambda made: self._draw(*made, keep), label="Scanning")

    def _outdate(self, change: FileChangedError) -> None:
        chosen = self._chosen
        self._clear()
        self._left = chosen
        self.task.outdate(change)

    def _clear(self) -> None:
        self._scanned = self._guard.files = self._left = None
        self.banner.object = self._problems.object = ""
        self._results.visible = False
        self._overview.show(None)
        self.explorer.clear()

    def _draw(self, scanned: Scanned, read: ReadFiles | None, keep: TensorScan | None) -> None:
        self._scanned, self._guard.files, report = scanned, read, scanned.report
        self.banner.object = scanned.banner
        self._problems.object = scan_page.problems(report)
        self.reading.suit(report)
        self._table_card.visible = several = len(scanned.tensors) > 1
        self._cards.css_classes = ["ns-stack", *(["ns-listed"] if several else [])]
        self._results.visible = bool(scanned.tensors)
        self._overview.show(partial(self._layer_card, report) if several else None)
        self._just_kept = keep
        self.table.show(scanned.rows, columns=scanned.columns, selected=scanned.row_of(keep))
        self._workspace.check_files()

    def _layer_card(self, report: ScanReport) -> Viewable:
        by_layer = layers(report.tensors)
        if len(by_layer) < 2:
            return Text()

        def choose(x: float | None, **_: object) -> None:
            if self._scanned and x is not None and 0 <= round(x) < len(by_layer):
                self.table.selected = self._scanned.row_of(by_layer[round(x)].tensors[0])

        figures = [largest_by_layer(by_layer)]
        if report.counts.has_issues:
            figures.insert(0, bad_share_by_layer(by_layer))
        for figure in figures:
            hv.streams.Tap(source=figure, subscribers=[choose])
        return card("Layer by layer", *map(plot, figures))

    def _select(self, _: object) -> None:
        scanned, tensor = self._scanned, self._chosen
        if scanned is None or tensor is None:
            return
        self._title.object = title_of(tensor)
        on_disk = bool(scanned.report.provenance.files)
        repairable = any(t.counts.has_issues and t.file == tensor.file for t in scanned.tensors)
        self.repair.show(tensor.file if on_disk and repairable else None)
        kept, self._just_kept = self._just_kept, None

        def outdated() -> None:
            """An array has changed in place. One that never stops is left with that message."""
            if not on_disk and kept is None:
                self._scan_again()

        check = partial(check_all, scanned.report.versions.get(tensor.file, ()))
        self.explorer.load(lambda _: scanned.load(tensor), failed=outdated, check=check)

    def _page(self) -> Page | None:
        if (scanned := self._scanned) is None:
            return None
        sections = scan_page.sections(scanned.report, scanned.load, chosen=self._chosen)
        return page_of(scanned.report, sections)
