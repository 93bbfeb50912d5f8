"""A report's outline, marked with what one of its input sets showed."""

from __future__ import annotations

import math
from collections.abc import Sequence

from markupsafe import Markup

from nanscope.engine.analysis.diff.results import SetDiff
from nanscope.engine.analysis.pairing.tensor_diff import TensorDiff
from nanscope.engine.analysis.run.results import SetCheck
from nanscope.engine.analysis.trace.results import Record
from nanscope.engine.onnx.address import Address, Kind
from nanscope.engine.reports.outline import Mark, Outline, OutlineNode, State, module_path, site_of
from nanscope.engine.tensors.results import list_kinds
from nanscope.engine.wording import figure, number

from ..markup.elements import badge, code, html, join, muted
from ..plots.graph.drawing import TONES, Drawing
from ..plots.graph.groups import Grouping
from .content import Section

_MARKED_SUSPECTS = 5
_MINOR_EFFECT = 0.1  # of the main suspect's


def traced(outline: Outline, timeline: Sequence[Record]) -> Outline:
    """Each node with its worst record. A step that the outline lacks is added, from its record.

    So a timeline alone, with an empty outline, gives a whole one.
    """
    nodes = list(outline.nodes)
    positions = {site_of(node.address): i for i, node in enumerate(nodes)}
    worst: dict[int, Record] = {}
    for record in timeline:
        position = positions.setdefault(site_of(record.address), len(nodes))
        if position == len(nodes):
            read = (positions.get(site_of(timeline[i].address)) for i in record.sources)
            nodes.append(_step(record.address, tuple(i for i in read if i is not None)))
        worst[position] = min(worst.get(position, record), record, key=_mildness)
    for position, record in worst.items():
        mark = Mark(State[record.health.name], _held(record), at=record.address)
        nodes[position] = nodes[position]._replace(mark=mark)
    return Outline(tuple(nodes))


def checked(outline: Outline, result: SetCheck) -> Outline:
    """Each node with its error against the reference, or else that of the output that it gives."""
    marks = {
        site_of(one.address): _measured(one.relative_error, one.address) for one in result.nodes
    }
    fusions = result.optimiser.fusions if result.optimiser else ()
    for fusion in fusions:
        marks[site_of(fusion.address)] = _measured(fusion.gap.relative_error)._replace(
            state=State.SUSPECT
        )
    for finding in result.unchecked:
        marks[site_of(finding.address)] = Mark(note="not checked", at=finding.address)
    for finding in reversed(result.divergences):
        error = marks.get(site_of(finding.address), Mark()).error
        marks[site_of(finding.address)] = Mark(State.DIVERGES, "diverges", error, finding.address)
    outputs = {one.name: one for one in result.outputs}

    def mark_of(node: OutlineNode) -> Mark | None:
        own = marks.get(site_of(node.address))
        if node.address.within or (own and own.state.is_notable):
            return own
        for output in filter(None, map(outputs.get, node.outputs)):
            if output.counts.has_issues:
                return Mark(State.NON_FINITE, list_kinds(output.counts))
            if output.reason or output.unexpected:
                return Mark(State.DIFFERS, "the output differs", output.relative_error)
            if own is None and output.relative_error is not None:
                own = _measured(output.relative_error)
        return own

    return outline.marked(mark_of)


def compared(outline: Outline, result: SetDiff) -> Outline:
    """Each node of A with the error of its worst output in B. The main suspects stand out."""
    rows = {row.name: row for row in result.tensors}
    main = result.suspects[:_MARKED_SUSPECTS]
    major = (one for one in main if not one.output_error < _MINOR_EFFECT * main[0].output_error)
    suspects = {site_of(one.address): one for one in major}

    def mark_of(node: OutlineNode) -> Mark | None:
        row = max(filter(None, map(rows.get, node.outputs)), key=TensorDiff.badness, default=None)
        if suspect := suspects.get(site_of(node.address)):
            note = f"effect {figure(suspect.output_error, 2)}"
            return Mark(State.SUSPECT, note, row.distance if row else None)
        if row is None:
            return None
        if row.mismatched:
            return Mark(State.NON_FINITE, f"{row.mismatched:,} NaN or Inf", math.inf)
        mark = _measured(row.relative_error)
        return mark._replace(state=State.DIFFERS) if row.reason else mark

    return outline.marked(mark_of)


def around(outline: Outline, position: int | None) -> list[Section]:
    """The section of a saved page that shows the groups around a node; none without one."""
    if position is None:
        return []
    grouping = Grouping(outline)
    drawing = Drawing(grouping)
    svg = drawing.svg(grouping.around(position), position)
    blocks: list[Markup] = [html('<div class="ns-scrolled">{}</div>', svg), drawing.key()]
    return [Section(f"Around {outline.nodes[position].address.label}", blocks)]


def node_heading(node: OutlineNode, address: Address, remark: str = "") -> Markup:
    """What a node is, and its attributes. `address` is the execution that is shown."""
    turn = [] if address.iteration is None else [f"iteration {address.iteration}"]
    kind = " in ".join([address.op_type or address.kind, *reversed(address.within)])
    mark = node.mark
    is_marked = address == node.shown_address  # a loop's mark is of its worst iteration
    note = mark.note if mark.error is not None and is_marked else ""
    state = badge(mark.state, TONES[mark.state]) if is_marked else ""
    words = muted(", ".join([kind, *turn]))
    heading = html("<p><b>{}</b> {} {} {}</p>", code(address.label), words, state, note)
    heading += html("<p>{}</p>", remark) if remark else ""
    pairs = [html("{}&nbsp;{}", muted(name), value) for name, value in node.attributes]
    return heading + (html('<p class="ns-attributes">{}</p>', join(pairs, " · ")) if pairs else "")


def _step(address: Address, sources: tuple[int, ...]) -> OutlineNode:
    path = ("as optimised",) * address.optimised + address.within + module_path(address.module)
    is_stored = address.kind is Kind.INITIALIZER or address.op_type == "Constant"
    return OutlineNode(address, path, sources, is_stored=is_stored)


def _held(record: Record) -> str:
    if record.counts.has_issues or not record.limit:
        return list_kinds(record.counts) or record.dtype
    if record.largest:
        return f"up to {number(record.largest)}"
    return "all zero" if record.counts.total_elements else "empty"


def _mildness(record: Record) -> tuple[int, float]:
    return State[record.health.name].rank, -record.largest


def _measured(error: float, at: Address | None = None) -> Mark:
    return Mark(State.COMPARED, f"error {figure(error, 2)}", error, at)
