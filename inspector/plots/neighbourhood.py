"""A small drawing of the nodes around one, coloured by their state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from markupsafe import Markup

from nanscope.engine.analysis.trace.results import Health, Record
from nanscope.engine.tensors.results import list_kinds
from nanscope.engine.wording import and_more, number

from ..markup.elements import Tone, badge, html, join

TONES = {
    Health.ORIGIN: Tone.BAD,
    Health.NON_FINITE: Tone.NAN,
    Health.WRONG: Tone.WARN,
    Health.HARMLESS: Tone.INFO,
    Health.CLEAN: Tone.MUTED,
}
_BEFORE, _AFTER, _FAN = 2, 4, 3  # columns on each side, and the most nodes in one
_WIDTH, _HEIGHT, _GAP_X, _GAP_Y = 104, 40, 20, 10
_LETTERS = 15


def neighbourhood(timeline: Sequence[Record], chosen: int) -> Markup:
    """An SVG and its key. Each box carries its record's position as `data-record`."""
    consumers = defaultdict(list)
    for position, record in enumerate(timeline):
        for source in record.sources:
            consumers[source].append(position)
    seen = {chosen}
    before = _columns(timeline, chosen, lambda p: timeline[p].sources, _BEFORE, seen)
    after = _columns(timeline, chosen, consumers.__getitem__, _AFTER, seen)
    columns = [*reversed(before), ([chosen], 0), *after]
    rows = max(len(shown) for shown, _ in columns)
    step_x, step_y = _WIDTH + _GAP_X, _HEIGHT + _GAP_Y
    corners = {
        position: (column * step_x + 2, (row + (rows - len(shown)) / 2) * step_y + 2)
        for column, (shown, _) in enumerate(columns)
        for row, position in enumerate(shown)
    }
    edges = [
        _edge(corners[source], corners[position])
        for position in corners
        for source in timeline[position].sources
        if source in corners
    ]
    boxes = [_box(timeline[p], p, corner, p == chosen) for p, corner in corners.items()]
    notes = [
        html('<text x="{}" y="{}">{}</text>', column * step_x + 8, rows * step_y + 8, more)
        for column, (_, left_out) in enumerate(columns)
        if (more := and_more(left_out).strip())
    ]
    width, height = len(columns) * step_x - _GAP_X + 4, rows * step_y + (14 if notes else 0)
    present = {timeline[position].health for position in corners}
    return html(
        '<svg class="ns-graph" viewBox="0 0 {} {}" style="max-width: {}px">{}</svg><p>{}</p>',
        width,
        height,
        width * 1.15,
        join([*edges, *boxes, *notes]),
        join((badge(health, tone) for health, tone in TONES.items() if health in present), " "),
    )


def _columns(
    timeline: Sequence[Record],
    start: int,
    neighbours: Callable[[int], Iterable[int]],
    depth: int,
    seen: set[int],
) -> list[tuple[list[int], int]]:
    """Outward from `start`: each column's nodes, worst first, and how many were left out."""
    columns: list[tuple[list[int], int]] = []
    front = [start]
    for _ in range(depth):
        found = {other for position in front for other in neighbours(position)} - seen
        front = sorted(found, key=lambda p: (list(Health).index(timeline[p].health), p))[:_FAN]
        if not front:
            break
        seen.update(front)
        columns.append((front, len(found) - len(front)))
    return columns


def _edge(source: tuple[float, float], target: tuple[float, float]) -> Markup:
    x1, y1 = source[0] + _WIDTH, source[1] + _HEIGHT / 2
    x2, y2 = target[0], target[1] + _HEIGHT / 2
    if x2 - x1 > _GAP_X:  # it skips columns, so it goes round their boxes
        low = max(y1, y2) + _HEIGHT / 2 + _GAP_Y / 2
        route = (x1, y1, x1 + _GAP_X / 2, low, x2 - _GAP_X / 2, y2, x2)
        return html('<path d="M{} {} H{} V{} H{} V{} H{}"/>', *route)
    return html('<path d="M{} {} C{} {} {} {} {} {}"/>', x1, y1, x1 + 14, y1, x2 - 14, y2, x2, y2)


def _box(record: Record, position: int, corner: tuple[float, float], chosen: bool) -> Markup:
    title = record.op_type or record.name
    if len(title) >= _LETTERS:  # operators differ at their start, and names at their end
        title = f"{title[: _LETTERS - 2]}…" if record.op_type else f"…{title[2 - _LETTERS :]}"
    figure = list_kinds(record.counts) or (
        f"up to {number(record.largest)}" if record.limit else record.dtype
    )
    return html(
        '<g class="ns-tone-{} {}" transform="translate({} {})" data-record="{}" role="button" '
        'tabindex="0" aria-label="{}"><title>{}</title><rect width="{}" height="{}" rx="6"/>'
        '<text class="ns-operator" x="8" y="17">{}</text><text x="8" y="32">{}</text></g>',
        TONES[record.health],
        "ns-chosen" if chosen else "",
        *corner,
        position,
        record.name,
        f"{record.address.label}: {record.health}",
        _WIDTH,
        _HEIGHT,
        title,
        figure if len(figure) <= _LETTERS + 2 else f"{figure[: _LETTERS + 1]}…",
    )
