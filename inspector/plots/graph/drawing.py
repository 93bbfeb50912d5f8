"""The open groups of an outline as SVG, coloured by state, or shaded by error."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup, escape

from nanscope.engine.reports.outline import State
from nanscope.engine.wording import counted, figure

from ...markup.elements import Tone, badge, for_page, join, muted
from .groups import Group, Grouping, members_of
from .layout import Point, Size, lay_out

TONES = {
    State.ORIGIN: Tone.BAD,
    State.DIVERGES: Tone.BAD,
    State.SUSPECT: Tone.BAD,
    State.NON_FINITE: Tone.NAN,
    State.WRONG: Tone.WARN,
    State.DIFFERS: Tone.WARN,
    State.HARMLESS: Tone.INFO,
    State.CLEAN: Tone.MUTED,
    State.COMPARED: Tone.INFO,
    State.UNMEASURED: Tone.MUTED,
}
_NODE, _CLOSED = (128, 38), (176, 42)
_BORDER, _PADDING, _LID = 4, 10, 28
_LETTER = 7  # the width of one, in a box's first line
_SHADED_DECADES = 4  # below the largest error


class _Drawn(NamedTuple):
    svg: str
    size: Size


class Drawing:
    """Draws one outline, with any of its groups open."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping, self._nodes = grouping, grouping.nodes
        errors = (node.mark.error for node in self._nodes if not node.is_stored)
        self._largest = max((x for x in errors if x and x < math.inf), default=1.0)

    def svg(self, opened: Collection[int], chosen: int | None) -> Markup:
        """A box has its node's position as `data-node`, or its group's number as `data-group`."""
        content, (width, height) = self._inside(self._grouping.root, opened, chosen)
        size = f'width="{width + 2 * _BORDER:.0f}" height="{height + 2 * _BORDER:.0f}"'
        return Markup(f'<svg class="ns-graph" {size}>{_moved(content, _BORDER, _BORDER)}</svg>')

    def key(self) -> Markup:
        """The states that occur."""
        present = {self._nodes[i].mark.state for i in self._grouping.root.members}
        parts = [badge(state, tone) for state, tone in TONES.items() if state in present]
        if State.COMPARED in present:
            parts.append(muted("shaded by error"))
        return join(parts, " ")

    def _inside(self, group: Group, opened: Collection[int], chosen: int | None) -> _Drawn:
        children = group.children
        if chosen is not None and self._grouping.home(chosen) is group and chosen not in children:
            children = [chosen, *children]
        owners = {i: index for index, child in enumerate(children) for i in members_of(child)}
        edges = {
            (owners[source], index)
            for position, index in owners.items()
            for source in self._nodes[position].sources
            if owners.get(source, index) != index
        }
        boxes = [
            self._group(child, opened, chosen)
            if isinstance(child, Group)
            else _Drawn(self._node(child, child == chosen), _NODE)
            for child in children
        ]
        layout = lay_out([box.size for box in boxes], edges)
        placed = "".join(_moved(box.svg, *layout.corners[i]) for i, box in enumerate(boxes))
        return _Drawn(f'<path d="{" ".join(map(_curve, layout.routes))}"/>{placed}', layout.size)

    def _group(self, group: Group, opened: Collection[int], chosen: int | None) -> _Drawn:
        is_open, states = group.number in opened, group.states
        found = ", ".join(f"{states[state]:,} {state}" for state in State if state in states)
        handle = f'data-group="{group.number}" aria-expanded="{str(is_open).lower()}"'
        look = self._look(group.state, group.error)
        box = partial(_box, handle, look, group.title, f"{group.title}: {found}")
        if not is_open:
            lines = f"▸ {_tail(group.title, 20)}", _contents(group)
            return _Drawn(box("ns-closed", _CLOSED, lines), _CLOSED)
        content, (inner, depth) = self._inside(group, opened, chosen)
        width, height = round(max(inner + 2 * _PADDING, _CLOSED[0])), round(depth + _LID + _PADDING)
        lid = box("ns-lid", (width, _LID - 4), [f"▾ {_tail(group.title, width // _LETTER - 5)}"])
        tone = TONES[group.state]
        frame = f'<rect class="ns-opened ns-tone-{tone}" width="{width}" height="{height}" rx="8"/>'
        return _Drawn(frame + lid + _moved(content, (width - inner) / 2, _LID), (width, height))

    def _node(self, position: int, is_chosen: bool) -> str:
        node = self._nodes[position]
        address, mark = node.address, node.mark
        letters = _NODE[0] // _LETTER - 2
        title = _head(address.op_type, letters) if address.op_type else _tail(address.name, letters)
        module, room = self._grouping.modules.get(position), letters - len(title)
        if module and address.op_type and room > 3:
            title += f" {_tail(module, room)}"
        note = mark.note or (mark.state if address.op_type else address.kind)
        handle = f'data-node="{position}" aria-current="{str(is_chosen).lower()}"'
        hint = f"{address}: {', '.join(filter(None, [mark.state, mark.note]))}"
        kind = "ns-computed" if address.op_type and not node.is_stored else "ns-given"
        look = self._look(mark.state, mark.error)
        return _box(
            handle, look, address.name, hint, kind, _NODE, (title, _head(note, letters + 4))
        )

    def _look(self, state: State, error: float | None) -> tuple[State, int]:
        """The state, and how many percent of its colour fill the box."""
        if state is not State.COMPARED:
            is_culprit = TONES[state] is Tone.BAD
            return state, 34 if is_culprit else 14 if state.is_notable else 6
        if not error:
            return state, 0
        below = math.log10(self._largest) - math.log10(error) if error < math.inf else 0
        return state, round(4 + 36 * min(1, max(0, 1 - below / _SHADED_DECADES)))


def _contents(group: Group) -> str:
    """A closed group's second line. It says clean only of nodes that were all measured."""
    note, unmeasured = str(group.state), group.states[State.UNMEASURED]
    tolerated = {State.CLEAN: 0, State.COMPARED: len(group.members) / 2}
    if unmeasured > tolerated.get(group.state, math.inf):
        note = f"{unmeasured:,} {State.UNMEASURED}"
    elif group.state is State.COMPARED and group.error is not None:
        note = f"error {figure(group.error, 2)}"
    return f"{counted(len(group.members), 'node')} · {note}"


def _box(
    handle: str,
    look: tuple[State, int],
    name: str,
    hint: str,
    kind: str,
    size: Size,
    lines: Sequence[str],
) -> str:
    """Every name passes through here, and is escaped. `html` would take most of the time."""
    state, fill = look
    name, hint, *lines = (str(escape(for_page(text))) for text in (name, hint, *lines))
    texts = "".join(f'<text x="9" y="{16 + 15 * i}">{line}</text>' for i, line in enumerate(lines))
    return (
        f'<g {handle} class="ns-box {kind} ns-tone-{TONES[state]}" data-state="{state}" '
        f'style="--fill: {fill}%" role="button" tabindex="0" aria-label="{name}">'
        f'<title>{hint}</title><rect width="{size[0]}" height="{size[1]}"/>{texts}</g>'
    )


def _moved(content: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})">{content}</g>'


def _curve(route: list[Point]) -> str:
    parts = ["M{:.0f} {:.0f}".format(*route[0])]
    for (x1, y1), (x2, y2) in pairwise(route):
        bend = (y2 - y1) / 2 if y2 >= y1 else 40  # an edge that runs back swings out
        parts.append(f"C{x1:.0f} {y1 + bend:.0f} {x2:.0f} {y2 - bend:.0f} {x2:.0f} {y2:.0f}")
    return "".join(parts)


def _head(text: str, letters: int) -> str:
    """Operators differ at their start."""
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


def _tail(text: str, letters: int) -> str:
    """Names differ at their end."""
    return text if len(text) <= letters else f"…{text[1 - letters :]}"
