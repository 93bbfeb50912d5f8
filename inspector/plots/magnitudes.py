"""The largest magnitude of every tensor in execution order, under its dtype's limit."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import holoviews as hv
from markupsafe import Markup

from nanscope.engine.analysis.trace.results import Health, Record
from nanscope.engine.onnx.address import Kind
from nanscope.engine.tensors.results import Counts, list_kinds
from nanscope.engine.wording import number

from ..markup.elements import join, muted, swatch
from ..markup.symbols import symbols_of
from .charts import Point, point_chart
from .labels import decade_ticks
from .theme import ACCENT, BAD, INK, WARN

_FLOOR = -4  # decades; specks lie here, so that they do not flatten the climb


def plotted(timeline: Sequence[Record]) -> list[int]:
    """The positions of the records that get a point: the float tensors, and every origin."""
    return [i for i, r in enumerate(timeline) if r.limit is not None or r.health is Health.ORIGIN]


def magnitudes(timeline: Sequence[Record], parts: Sequence[tuple[int, str]] = ()) -> Any:
    """The chart. A tensor with NaN or Inf stands above the limit, as its worst kind's glyph.

    `parts` are the positions in the timeline at which named parts of the run begin.
    """
    positions = plotted(timeline)
    records = [timeline[position] for position in positions]
    # The narrowest computed dtype is the one at risk; wider limits would squash the picture.
    limits = {r.limit: r.dtype for r in records if r.limit and r.limit > 1e3}
    limit = min(limits, default=1e4)
    ceiling = math.log10(limit)
    margin = (ceiling - _FLOOR) / 10
    zero = _FLOOR - 1.5 * margin  # the height of a tensor of zeros
    points = [_point(order, record, ceiling, margin, zero) for order, record in enumerate(records)]
    line = hv.HLine(ceiling).opts(backend="bokeh", color=BAD, line_width=1, line_dash="dashed")
    words = f"{limits[limit]} limit: {number(limit)}" if limits else ""
    label = hv.Text(0, ceiling + margin / 5, words, fontsize=8, halign="left", valign="bottom")
    guides = line * label.opts(backend="bokeh", color=INK)
    for position, name in parts:
        x = bisect_left(positions, position) - 0.5
        rule = hv.VLine(x).opts(backend="bokeh", color=INK, line_width=1, line_dash="dotted")
        title = hv.Text(x, ceiling - margin / 3, f" {name}", 8, halign="left", valign="top")
        guides *= rule * title.opts(backend="bokeh", color=INK)
    return point_chart(
        points,
        guides,
        unselected_alpha=0.55,
        xlabel="tensors, in execution order",
        ylabel="largest magnitude",
        ylim=(zero - margin / 2, ceiling + 2.4 * margin),
        yticks=[(zero, "0"), *decade_ticks(_FLOOR, math.floor(ceiling), 5)],
        height=230,
    )


def key(timeline: Sequence[Record]) -> Markup:
    """What the points stand for; only the kinds that occur."""
    records = [timeline[position] for position in plotted(timeline)]
    entries = [swatch(ACCENT, "computed", glyph="●"), swatch(INK, "stored", glyph="●")]
    if any(record.health is Health.WRONG for record in records):
        entries.append(swatch(WARN, Health.WRONG))
    found = symbols_of(sum((record.counts for record in records), Counts()))
    entries += [
        swatch(symbol.colour, f"holds {symbol.label}", glyph=symbol.glyph) for symbol in found
    ]
    return muted(join(entries, " \N{EM SPACE}"))


def _point(order: int, record: Record, ceiling: float, margin: float, zero: float) -> Point:
    height = min(math.log10(max(record.largest, 10**_FLOOR)), ceiling + margin / 2)
    if not record.largest:
        height = zero
    is_stored = record.address.kind is Kind.INITIALIZER or record.op_type == "Constant"
    colour, size, alpha = (INK, 4, 0.4) if is_stored else (ACCENT, 5, 0.9)
    marker = "circle"
    note = f"{record.dtype}, up to {number(record.largest)}"
    if record.counts.has_issues:
        symbol = symbols_of(record.counts)[0]
        colour, marker, size = symbol.colour, symbol.marker, 8
        height, alpha = ceiling + 1.7 * margin, 0.35 if record.health is Health.HARMLESS else 1
        note += f", and {list_kinds(record.counts)}"
    elif record.health is Health.WRONG:
        colour, marker, size = WARN, "square", 6
    if record.health is Health.ORIGIN:
        size = 15
    turn = "" if record.iteration is None else f", iteration {record.iteration}"
    name = record.address.label + turn
    return Point(order, height, colour, marker, size, name, f"{note} ({record.health})", alpha)
