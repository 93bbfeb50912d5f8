"""The open groups of an outline as SVG, coloured by state, or shaded by error."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from markupsafe import Markup

from nanscope.engine.reports.outline import State
from nanscope.engine.wording import counted, figure

from ...markup.elements import Tone, badge, html, join, muted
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
_PADDING, _HEADING = 10, 28
_LETTER = 7  # the width of one, in a box's first line
_SHADED_DECADES = 4  # below the largest error


class Drawing:
    """Draws one outline, with any of its groups open."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping, self._nodes = grouping, grouping.nodes
        errors = (node.mark.error for node in self._nodes if not node.is_stored)
        self._largest = max((x for x in errors if x and x < math.inf), default=1.0)

    def svg(self, opened: Collection[int], chosen: int | None) -> Markup:
        """A box has its node's position as `data-node`, or its group's number as `data-group`."""
        content, (width, height) = self._inside(self._grouping.root, opened, chosen)
        return html(
            '<svg class="ns-graph" width="{}" height="{}">'
            '<g transform="translate(4 4)">{}</g></svg>',
            math.ceil(width + 8),
            math.ceil(height + 8),
            content,
        )

    def key(self) -> Markup:
        """The states that occur."""
        present = {self._nodes[i].mark.state for i in self._grouping.root.members}
        parts = [badge(state, tone) for state, tone in TONES.items() if state in present]
        if State.COMPARED in present:
            parts.append(muted("shaded by error"))
        return join(parts, " ")

    def _inside(
        self, group: Group, opened: Collection[int], chosen: int | None
    ) -> tuple[Markup, Size]:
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
            else self._node(child, child == chosen)
            for child in children
        ]
        layout = lay_out([size for _, size in boxes], edges)
        placed = (
            html('<g transform="translate({} {})">{}</g>', round(x), round(y), boxes[index][0])
            for index, (x, y) in sorted(layout.corners.items())
        )
        lines = Markup(" ".join(map(_curve, layout.routes)))  # only numbers
        return html('<path d="{}"/>{}', lines, join(placed)), layout.size

    def _group(
        self, group: Group, opened: Collection[int], chosen: int | None
    ) -> tuple[Markup, Size]:
        states = Counter(self._nodes[i].mark.state for i in group.members)
        found = ", ".join(f"{states[state]:,} {state}" for state in State if state in states)
        hint = f"{group.title}: {found}"
        handle = html(
            'data-group="{}" aria-expanded="{}"',
            group.number,
            Markup(str(group.number in opened).lower()),
        )
        look = self._look(group.state, group.error)
        if group.number not in opened:
            note = str(group.state)
            if group.state is State.COMPARED and group.error is not None:
                note = f"error {figure(group.error, 2)}"
            elif group.state is State.CLEAN and states[State.UNMEASURED]:
                note = f"{states[State.UNMEASURED]:,} {State.UNMEASURED}"
            lines = (
                f"▸ {_tail(group.title, 20)}",
                f"{counted(len(group.members), 'node')} · {note}",
            )
            return _box(handle, look, "ns-closed", _CLOSED, group.title, hint, lines), _CLOSED
        content, (inner, depth) = self._inside(group, opened, chosen)
        size = round(max(inner + 2 * _PADDING, _CLOSED[0])), round(depth + _HEADING + _PADDING)
        title = f"▾ {_tail(group.title, size[0] // _LETTER - 5)}"
        heading = _box(handle, look, "ns-lid", (size[0], _HEADING - 4), group.title, hint, [title])
        frame = html(
            '<rect class="ns-opened ns-tone-{}" width="{}" height="{}" rx="8"/>',
            TONES[group.state],
            *size,
        )
        shift = round((size[0] - inner) / 2), _HEADING
        return html(
            '{}{}<g transform="translate({} {})">{}</g>', frame, heading, *shift, content
        ), size

    def _node(self, position: int, is_chosen: bool) -> tuple[Markup, Size]:
        node = self._nodes[position]
        address, mark = node.address, node.mark
        letters = _NODE[0] // _LETTER - 2
        title = _head(address.op_type, letters) if address.op_type else _tail(address.name, letters)
        if address.op_type and (module := self._grouping.modules.get(position)):
            room = letters - len(title)
            title += (
                f" {_tail(module.rpartition('.')[2] if len(module) > room else module, room)}"
                * (room > 3)
            )
        note = mark.note or (str(mark.state) if address.op_type else str(address.kind))
        handle = html('data-node="{}" aria-current="{}"', position, Markup(str(is_chosen).lower()))
        hint = f"{address}: {', '.join(filter(None, [mark.state, mark.note]))}"
        lines = title, _head(note, letters + 4)
        kind = "ns-computed" if address.op_type and not node.is_stored else "ns-given"
        look = self._look(mark.state, mark.error)
        return _box(handle, look, kind, _NODE, address.name, hint, lines), _NODE

    def _look(self, state: State, error: float | None) -> tuple[State, int]:
        """The state, and how many percent of its colour fill the box."""
        if state is not State.COMPARED:
            is_culprit = TONES[state] is Tone.BAD
            return state, 34 if is_culprit else 14 if state.is_notable else 6
        if not error:
            return state, 0
        below = math.log10(self._largest) - math.log10(error) if error < math.inf else 0
        return state, round(4 + 36 * min(1, max(0, 1 - below / _SHADED_DECADES)))


def _box(
    handle: Markup,
    look: tuple[State, int],
    kind: str,
    size: Size,
    name: str,
    hint: str,
    lines: Sequence[str],
) -> Markup:
    state, fill = look
    texts = (
        html('<text x="9" y="{}">{}</text>', 16 + 15 * i, line) for i, line in enumerate(lines)
    )
    return html(
        '<g {} class="ns-box {} ns-tone-{}" data-state="{}" style="--fill: {}%" role="button" '
        'tabindex="0" aria-label="{}"><title>{}</title><rect width="{}" height="{}"/>{}</g>',
        *(handle, kind, TONES[state], state, fill, name, hint, *size, join(texts)),
    )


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
