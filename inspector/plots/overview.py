"""A checkpoint, layer by layer: the share of bad values and the largest magnitude."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv

from nanscope.engine.analysis.scan.overview import Layer
from nanscope.engine.tensors.dtypes import float_format
from nanscope.engine.tensors.results import by_kind
from nanscope.engine.wording import figure, printable

from ..markup.symbols import symbols_of
from .charts import lean
from .histogram import NARROW_TYPES
from .labels import decade_ticks
from .theme import INK, plain_label

_AXIS_LETTERS = 60  # that fit along the axis in the dashboard's side column
_TICK_LETTERS = 14


def bad_share_by_layer(layers: Sequence[Layer], *, height: int = 150) -> Any:
    """Bars of each layer's share of bad values, on a log scale so that a single NaN has one."""
    bars = []
    for place, layer in enumerate(layers):
        counts = layer.counts
        if counts.has_issues:
            share = math.log10(counts.total_issues / counts.total_elements)
            bars.append((place, share, symbols_of(counts)[0].colour, str(counts)))
    floor = min((math.floor(share) for _, share, _, _ in bars), default=-3) - 1
    return _bars(layers, bars, floor, 0, height).opts(ylabel="share of bad values", backend="bokeh")


def largest_by_layer(layers: Sequence[Layer], *, height: int = 150) -> Any:
    """Bars of each layer's largest magnitude. One past float16's limit takes that line's colour."""
    limit = math.log10(float_format("float16").max)
    label, colour = NARROW_TYPES["float16"]
    sizes = [(place, layer.largest) for place, layer in enumerate(layers) if layer.largest]
    bars = [
        (
            place,
            math.log10(size),
            colour if math.log10(size) > limit else INK,
            f"largest {figure(size, 4)}",
        )
        for place, size in sizes
    ]
    tops = [top for _, top, _, _ in bars]
    floor = math.floor(min([*tops, 0]) - 0.5)
    ceiling = max([*tops, limit])
    ceiling += (ceiling - floor) / 5
    line = hv.HLine(limit).opts(color=colour, line_width=1, line_dash="dashed", backend="bokeh")
    name = hv.Text(-0.4, limit, f"{label} limit", halign="left", valign="bottom").opts(
        text_color=colour, text_font_size="10px", backend="bokeh"
    )
    drawn = _bars(layers, bars, floor, ceiling, height)
    return drawn.opts(ylabel="largest magnitude", backend="bokeh") * line * name


def _bars(
    layers: Sequence[Layer],
    bars: Sequence[tuple[int, float, str, str]],
    floor: float,
    ceiling: float,
    height: int,
) -> Any:
    boxes = [
        (place - 0.4, floor, place + 0.4, top, colour, printable(layers[place].name), note)
        for place, top, colour, note in bars
    ]
    return hv.Rectangles(boxes, vdims=["colour", "layer", "note"]).opts(
        backend="bokeh",
        color="colour",
        line_color="colour",
        xlim=(-0.6, len(layers) - 0.4),
        ylim=(floor, ceiling),
        xticks=_ticks(layers),
        yticks=decade_ticks(floor, ceiling, 4),
        xlabel="",
        default_tools=[],
        tools=["hover"],
        hover_tooltips="<b>@layer</b><br>@note",
        toolbar=None,
        hooks=[lean],
        shared_axes=False,
        responsive=True,
        height=height,
    )


def _ticks(layers: Sequence[Layer]) -> list[tuple[int, str]]:
    """As many names as fit: bad layers first, worst first, then those that overflow float16."""
    limit = float_format("float16").max
    names = [_tick(layer.name) for layer in layers]
    urgency = [(*by_kind(layer.counts).values(), layer.largest > limit) for layer in layers]
    named: list[int] = []
    for place in sorted(range(len(layers)), key=urgency.__getitem__, reverse=True):
        gap = 0.5 if any(urgency[place]) else 2
        if all(
            abs(place - other) * _AXIS_LETTERS / len(layers)
            >= (len(names[place]) + len(names[other])) / 2 + gap
            for other in named
        ):
            named.append(place)
    return [(place, names[place]) for place in sorted(named)]


def _tick(name: str) -> str:
    first = name.partition(" … ")[0]
    return plain_label(first if len(first) <= _TICK_LETTERS else "…" + first[1 - _TICK_LETTERS :])
