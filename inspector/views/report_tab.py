"""What the Trace, Run and Compare tabs have in common."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import panel as pn
from markupsafe import Markup

from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.outline import Outline, State
from nanscope.engine.reports.sets import SetsReport
from nanscope.engine.reports.tensors import Fetched

from ..markup.elements import banner, for_page, html, muted, spelled, verdict_banner
from ..present.content import Page
from ..present.outlines import around, node_heading
from ..present.page import page_of
from ..widgets.browser import ModelBrowser
from ..widgets.chosen import Chosen, Listed
from ..widgets.download import SavePage
from ..widgets.fold import Fold
from ..widgets.layout import card, row, stack, toolbar
from ..widgets.model_form import ModelForm, job_summary
from ..widgets.pair import PairPart
from ..widgets.table import Table
from ..workspace.result import handed_in
from ..workspace.state import Tab, Workspace
from .result_view import ResultView

R = TypeVar("R", bound=SetsReport[Any])

_SHARES = (26, 29, 45)  # of the width: the findings, the browser, and the chosen node


class ReportTab(ResultView[R]):
    """A report's verdict, and one of its input sets: findings, the browser and the chosen node."""

    TAB: ClassVar[Tab]
    REPORT: ClassVar[type[SetsReport[Any]]]
    WORDS: ClassVar[tuple[str, str]]  # "Tracing", "Trace again"
    ALSO_FOLLOWS: ClassVar[tuple[str, ...]] = ()
    SIDES: ClassVar[Mapping[str, PairPart]] = {part.value: part for part in PairPart}

    def __init__(self, workspace: Workspace, make_command: Callable[..., Any]) -> None:
        super().__init__(workspace, make_command)
        self.fold = Fold(self._form_parts)
        self.set_choice = pn.widgets.Select(width=260, visible=False)
        self.again = pn.widgets.Button(label=self.WORDS[1], on_click=lambda _: self._refresh())
        self.save = SavePage(workspace, self.page, self._has_report)
        self.browser, self.chosen = ModelBrowser(self.choose), Chosen(workspace, self._tensor_shown)
        self._browser_card = card("", self.browser)
        self._results = stack(visible=False)
        self._watch(workspace.check_files, self.set_choice)
        self._watch(self._show_chosen_set, self.set_choice)

    @cached_property
    def form(self) -> ModelForm:
        return ModelForm(self._workspace)

    def choose(self, position: int, tensor: str | None = None, at: Address | None = None) -> None:
        """Show a node of the outline: one of its tensors, and one execution, if those are given."""
        if self.report is None:
            return
        outline = self.browser.outline
        node = outline.nodes[position]
        address = at or node.shown_address
        stored = [outline.nodes[i] for i in node.sources if outline.nodes[i].is_stored]
        weights = {name for one in [*stored, *[node] * node.is_stored] for name in one.outputs}

        differs = bool(node.mark.error) or node.mark.state is State.DIVERGES
        shown = tensor or next(iter(node.outputs), None)

        def role(one: Fetched) -> str:
            is_input = one.is_input or not address.op_type
            return "weight" if one.name in weights else "input" if is_input else "output"

        def offer(tensors: list[Fetched]) -> None:
            listed = [Listed.of(one, role(one), self.SIDES) for one in tensors]
            self.chosen.offer(listed, tensor, self._first_side(differs))

        self.browser.go_to(position)
        self._node_chosen(address, shown)
        self.chosen.begin(node_heading(node, address, self._remark(address, shown)))
        self._fetch(address, offer)

    def go_to(self, address: Address) -> None:
        """Show one execution of a node."""
        if (position := self.browser.outline.position_of(address)) is not None:
            self.choose(position, at=address)

    def page(self) -> Page | None:
        """The report's saved page, led by what is chosen in the tab."""
        if (report := self.report) is None:
            return None
        page = page_of(report)
        which = f"input set {report.sets[self.set_choice.value].label}" * (len(report.sets) > 1)
        own = self.chosen.sections(which) + around(self.browser.outline, self.browser.chosen)
        rest = [one for one in page.sections if one.title not in {x.title for x in own}]
        return replace(page, sections=[*own, *rest])

    @abstractmethod
    def _outline(self, report: R, index: int) -> Outline:
        """The report's outline, marked for one input set."""

    @abstractmethod
    def _show_set(self, report: R, index: int) -> None:
        """Fill the tab's own lists and plots, and choose what leads."""

    @abstractmethod
    def _node_chosen(self, address: Address, tensor: str | None) -> None:
        """Make the tab's lists show the chosen node, or no row."""

    @abstractmethod
    def _adopt(self, source: Any) -> None:
        """Take on the settings of a report that was handed in."""

    def _on_select(self, table: Table, callback: Callable[[], None]) -> None:
        """Call back when a row is selected, unless that is done `_quietly`."""
        table.param.watch(lambda _: None if self._is_quiet else callback(), "selected")

    def _fetch(self, address: Address, then: Callable[[list[Fetched]], None]) -> None:
        assert self.report is not None
        self.chosen.task.fetch(self.report, address, self.set_choice.value, then, self._not_fetched)

    def _controls(self, switches: list[Any]) -> list[Any]:
        return [self.fold.line, *switches, self.set_choice, self.again, self.save]

    def _form_parts(self) -> Iterable[Any]:
        return [self.form]

    def _summary(self) -> list[Markup]:
        return job_summary(self._workspace.job)

    def _remark(self, address: Address, tensor: str | None) -> str:
        """What is wrong with the chosen node, if the tab does not say so elsewhere."""
        return ""

    def _tensor_shown(self, tensor: Listed | None) -> None:
        """Follow the heatmap to another tensor."""

    def _not_fetched(self) -> None:
        """Make do without the chosen tensors."""

    def _failed(self) -> None:
        """Offer the form, since the settings are the usual cure."""
        if not self.task.was_cancelled:
            self.fold.unfold()

    def _first_side(self, differs: bool) -> str:
        return next(k for k, part in self.SIDES.items() if part is PairPart.ERROR) * differs

    def _start(
        self, switches: list[Any], findings: Any, below: list[Any], others: Iterable[Any] = ()
    ) -> None:
        """Lay the tab out, and follow the workspace from now on."""
        columns = (findings, self._browser_card, self.chosen.__panel__())
        for column, share in zip(columns, _SHARES, strict=True):
            column.styles = {"flex": f"{share} 1 0"}
        self._results.objects = [row(*columns), *below]
        controls = toolbar(*self._controls(switches))
        self._layout = stack(self._banner, controls, self.fold, self.task, self._results, *others)
        self._result.follow(self.TAB, self._clear, self._refresh, *self.ALSO_FOLLOWS)

    def _refresh(self) -> None:
        workspace = self._workspace
        if report := workspace.take_report(self.REPORT):
            self._adopt(report.source)
        self._clear()
        if report:
            self._accept(*handed_in(report))  # type: ignore[arg-type]
        elif workspace.inherits_inputs:
            self.task.call(workspace.job.takes_its_inputs, workspace.settle_inputs, label="Reading")
        elif (command := self._command()) is None:
            self.fold.unfold()
        else:
            self._run(command, self.WORDS[0], self._failed)

    def _clear(self) -> None:
        super()._clear()
        self.fold.summarise(self._summary())
        self._results.visible = self.set_choice.visible = self.save.visible = False
        self.chosen.begin(Markup())

    def _draw(self, report: R) -> None:
        sets = report.sets
        names = zip(sets, _without_shared_folder([one.label for one in sets]), strict=True)
        options = {
            for_page(f"{i + 1}. {spelled(one.verdict)}: {name}"): i
            for i, (one, name) in enumerate(names)
        }
        worst = [one is report.worst for one in sets].index(True)
        with self._quietly():
            self.set_choice.param.update(options=options, value=worst, visible=len(sets) > 1)
        self._show_chosen_set()

    def _show_chosen_set(self) -> None:
        if (report := self.report) is None:
            return
        index = self.set_choice.value
        self._banner.object = _banner_of(report, index)
        self.browser.browse(self._outline(report, index))
        self._browser_card.visible = bool(self.browser.outline.nodes)
        self.chosen.begin(html("<p>{}</p>", muted("Choose a node to see its tensors.")))
        self._show_set(report, index)
        if self.browser.chosen is None:
            self.browser.go_to(None)
        self._results.visible = self.save.visible = self.report is not None


def _without_shared_folder(labels: list[str]) -> list[str]:
    shared = os.path.commonprefix(labels).rfind(os.sep) + 1  # noqa: RUF071
    return [label[shared:] for label in labels]


def _banner_of(report: SetsReport[Any], index: int) -> Markup:
    """The verdict on the set that is shown. Another's does not hide that of the worst."""
    shown, worst = report.sets[index], report.worst
    if shown is worst:
        return banner(report)
    alone = replace(report, sets=(shown,), sets_left=0, unfinished=None)
    note = f"This is only {shown.label}. The worst set is {worst.label}: {spelled(report.verdict)}."
    return verdict_banner(alone.verdict, alone.headline, [note, *shown.warnings])
