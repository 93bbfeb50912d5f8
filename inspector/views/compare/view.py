"""The Compare tab: where two models or tensor files part, and the fix."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

import panel as pn
from markupsafe import Markup

from nanscope.engine.analysis.diff.report import DiffReport
from nanscope.engine.analysis.diff.results import SetDiff
from nanscope.engine.analysis.pairing.tensor_diff import TensorDiff
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.outline import Outline, site_of
from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.wording import figure

from ...markup.elements import code, html, muted, placeholder
from ...plots.errors import tensor_errors
from ...present import diff as parts
from ...present.outlines import compared
from ...widgets.chosen import Listed, Side
from ...widgets.layout import card, stack, toolbar
from ...widgets.point_plot import PointPlot
from ...widgets.table import Table
from ...widgets.text import Text
from ...widgets.typed_field import number
from ...widgets.when_seen import WhenSeen
from ...workspace.commands import diff_command, pair_of
from ...workspace.state import Tab, Workspace
from ..report_tab import ReportTab
from .fix_panel import FixPanel
from .heatmaps import SIDES, Heatmaps
from .sides import Sides, side_name

_LIST_HEIGHT = "clamp(200px, 100vh - 430px, 340px)"
_DIFFERENCES, _FIX = "Differences", "Fix or repair"
_NEXT_STEP = html("<b>Next:</b> Fix or repair puts B's worst layers back in float.")


class CompareView(ReportTab[DiffReport]):
    TAB, REPORT, WORDS, SIDES = Tab.COMPARE, DiffReport, ("Comparing", "Compare again"), SIDES
    ALSO_FOLLOWS = ("report",)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, diff_command)
        self._set = SetDiff()
        self._rows: list[TensorDiff] = []
        self.invitation, self._advice = Text(), Text()
        read = partial(number, least=0, example=0.001, empty=None)
        self.tolerance = self._typed_setting(
            "tolerance", "Comparison tolerance", read, placeholder="by dtype", width=150
        )
        self.mode = pn.widgets.RadioButtonGroup(options=[_DIFFERENCES, _FIX])
        self.suspects = Table(parts.BRIEF_SUSPECT_COLUMNS, max_height=160)
        self.tensors = Table(
            parts.BRIEF_TENSOR_COLUMNS,
            searchable=True,
            max_height=_LIST_HEIGHT,
        )
        self._below = WhenSeen(workspace, height=280)
        self._side_by_side = WhenSeen(workspace, height=380)
        self._fixing = stack(Text())  # Bokeh warns of an empty layout
        self._plot, self._legend = PointPlot(workspace), Text()
        self._blame, self._gaps = Text(), Text()
        self._lower_cards = stack(
            card("", self._legend, self._plot),
            card("Suspects", Text(muted(parts.SUSPECTS_HINT)), self._blame),
            card("Not compared", self._gaps),
        )
        self._form_frame = stack(Text())
        self._on_select(self.suspects, self._select_suspect)
        self._on_select(self.tensors, self._select_tensor)
        self._watch(workspace.check_files, self.mode)
        self._watch(self._arrange, self.mode)
        findings = card("", self.suspects, self._advice, self.tensors)
        below = [self._below, self._side_by_side]
        self._start([self.mode], findings, below, [self.invitation, self._fixing])

    @cached_property
    def sides(self) -> Sides:
        return Sides(self._workspace)

    @cached_property
    def heatmaps(self) -> Heatmaps:
        return Heatmaps(self._workspace)

    @cached_property
    def fix(self) -> FixPanel:
        return FixPanel(self._workspace, self._invite)

    def _adopt(self, source: Any) -> None:
        """The workspace's model is the report's A."""
        workspace = self._workspace
        usual = pair_of(workspace.job, workspace.other, workspace.compared, swapped=False)
        swapped = usual.of_models and usual.a is not workspace.job.model
        workspace.adopt(swapped=swapped, tolerance=getattr(source, "tolerance", None))

    def _form_parts(self) -> Iterable[Any]:
        self._form_frame.objects = [self.form]
        return [toolbar(self.sides, self.tolerance), self._form_frame]

    def _summary(self) -> list[Markup]:
        pair, tolerance = self._workspace.pair, self._workspace.tolerance
        words = [html("{} {}", muted(k), side_name(x)) for k, x in zip("AB", pair[:2], strict=True)]
        if tolerance is not None:
            words.append(html("{} {}", muted("tolerance"), figure(tolerance)))
        return words + (super()._summary() if pair.of_models else [])

    def _clear(self) -> None:
        super()._clear()
        self._arrange()

    def _show_chosen_set(self) -> None:
        super()._show_chosen_set()
        self._arrange()

    def _arrange(self) -> None:
        """Show the differences or the fix. With one model, there is only the fix."""
        a, b, of_models = self._workspace.pair
        has_both = a is not None and b is not None
        self._form_frame.visible, self.mode.visible = of_models, of_models and has_both
        self.again.visible = has_both
        fixes = of_models and (self.mode.value == _FIX or not has_both)
        self._results.visible = self.save.visible = self.report is not None and not fixes
        if fixes:
            self.fix.offer_repair(self.report is not None and self.report.can_be_repaired)
            self._fixing.objects = [self.fix]
        self._fixing.visible = fixes
        self._invite()

    def _invite(self) -> None:
        """Ask for B, unless a fix, which needs none, is on show."""
        a, b, of_models = self._workspace.pair
        noun = "model, such as a float16 or int8 copy" if of_models else "tensor file"
        has_fix = of_models and "fix" in vars(self) and self.fix.report is not None
        wanted = (a is None or b is None) and self.report is None and not has_fix
        hint = placeholder("Nothing to compare yet", f"Open as B a second {noun}.")
        self.invitation.object = hint if wanted else ""

    def _outline(self, report: DiffReport, index: int) -> Outline:
        return compared(report.outline, report.sets[index])

    def _show_set(self, report: DiffReport, index: int) -> None:
        self._set = result = report.sets[index]
        self._rows = parts.worst_first(result)
        self.suspects.visible = bool(result.suspects)
        is_repairable = report.can_be_repaired and bool(result.differing)
        self._advice.object = _NEXT_STEP if is_repairable else ""
        with self._quietly():
            self.tensors.show(map(parts.brief_tensor_row, self._rows), selected=None)
            self.suspects.show(map(parts.brief_suspect_row, result.suspects), selected=None)
        if result.suspects:
            self.suspects.selected = 0
        elif self._rows:
            self.tensors.selected = 0
        self._below.show(partial(self._draw_below, report, result))

    def _select_suspect(self) -> None:
        if self.report is not None and (index := self.suspects.selected) is not None:
            suspect = self._set.suspects[index]
            position = self.browser.outline.position_of(suspect.address)
            if (
                position is None
                or suspect.tensor not in self.browser.outline.nodes[position].outputs
            ):
                self._go_to(suspect.tensor)  # of a region, which the suspect only leads
            else:
                self.choose(position, suspect.tensor)
            with self._quietly():
                self.suspects.selected = index

    def _select_tensor(self) -> None:
        if self.tensors.selected is not None:
            self._go_to(self._rows[self.tensors.selected].name)

    def _go_to(self, name: str) -> None:
        """Show a tensor, with the node that gives it if there is one."""
        tensor = next((row for row in self._rows if row.name == name), None)
        if self.report is None:
            return
        if (position := self.browser.outline.writer_of(name)) is not None:
            self.choose(position, name)
        elif tensor is not None:

            def offer(found: list[Fetched]) -> None:
                listed = [Listed.of(one, tensor.role, SIDES) for one in found]
                self.chosen.offer(listed, side=self._first_side(tensor.distance > 0))

            self._node_chosen(tensor.address, name)
            self.chosen.begin(html("<p>{} {}</p>", code(tensor.address.label), tensor.summary))
            index = self.set_choice.value
            self.chosen.task.fetch(self.report, tensor.address, index, offer, self._not_fetched)

    def _node_chosen(self, address: Address, tensor: str | None) -> None:
        suspects = (
            i
            for i, one in enumerate(self._set.suspects)
            if site_of(one.address) == site_of(address)
        )
        rows = (i for i, row in enumerate(self._rows) if row.name == tensor)
        with self._quietly():
            self.suspects.selected, self.tensors.selected = next(suspects, None), next(rows, None)

    def _remark(self, address: Address, tensor: str | None) -> str:
        suspect, row = self.suspects.selected, self.tensors.selected
        of_weights = None if suspect is None else self._set.suspects[suspect].reason
        return of_weights or (row is not None and self._rows[row].reason) or ""

    def _not_fetched(self) -> None:
        """Show the report's pictures of its worst tensor, which outlive the files."""
        kept, row = self._set.pictures, self.tensors.selected
        if kept is not None and row is not None and kept.name == self._rows[row].name:
            pictures = zip(SIDES.items(), (kept.a, kept.b, kept.difference), strict=True)
            sides = {label: Side(picture, part) for (label, part), picture in pictures}
            self.chosen.offer([Listed(kept.name, self._rows[row].role, kept.a.dtype, sides)])

    def _tensor_shown(self, tensor: Listed | None) -> None:
        self._side_by_side.show(partial(self._lay_side_by_side, tensor) if tensor else None)

    def _lay_side_by_side(self, tensor: Listed) -> Heatmaps:
        self.heatmaps.display(tensor)
        return self.heatmaps

    def _draw_below(self, report: DiffReport, result: SetDiff) -> pn.Column:
        title, legend = parts.plot_words(report)
        self._legend.object = html('<h2 class="ns-title">{}</h2>{}', title, muted(legend))
        self._blame.object, self._gaps.object = (
            parts.suspect_table(result),
            parts.not_compared(result),
        )
        plotted = parts.plotted(result)
        for one, content in zip(
            self._lower_cards, (plotted, result.suspects, self._gaps.object), strict=True
        ):
            one.visible = bool(content)
        chart = tensor_errors(plotted, result.suspects) if plotted else None
        self._plot.draw(chart, lambda order: self._go_to(plotted[order].name))
        return self._lower_cards
