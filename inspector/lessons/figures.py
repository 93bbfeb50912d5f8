"""What a lesson's step shows: one sentence, and figures large enough for a projector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from nanscope.engine.init.results import Direction, Propagation
from nanscope.engine.reports.base import Report
from nanscope.engine.tensors.dtypes import float_format
from nanscope.engine.tensors.kernel import kind_of
from nanscope.engine.wording import figure

from ..markup.elements import TableCell, Tone, grid, html, join, swatch, verdict_banner
from ..markup.symbols import SYMBOLS

_TEXT_PIXELS = 15
_DECADES = (-46, 40)  # a little more than float32 spans


class Finding:
    """What a step shows: a sentence, and figures that are this module's HTML or HoloViews'."""

    def __init__(self, sentence: str, *figures: Any) -> None:
        self.sentence = sentence
        self.figures = figures

    def __repr__(self) -> str:
        return self.sentence

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from .display import standalone  # which imports this module

        return standalone(self)._repr_mimebundle_(**options)


def number(value: Any) -> str:
    """Three significant digits, but a whole number in full; NaN and Inf with their glyphs."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if not math.isfinite(value := float(value)):
        symbol = SYMBOLS[kind_of(value)]
        return f"{symbol.glyph}\N{NO-BREAK SPACE}{symbol.label}"
    is_whole = abs(value) < 1e6 and (abs(value) >= 1000 or value.is_integer())
    text = f"{value + 0.0:,.0f}" if is_whole else figure(value)
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def _tone(value: Any) -> Tone | None:
    return None if math.isfinite(value) else Tone(SYMBOLS[kind_of(float(value))].tone)


def matrix(
    title: str, values: ArrayLike, *, rows: Sequence[Any] = (), columns: Sequence[Any] = ()
) -> Markup:
    """A small array with each value written out, and optional headings."""
    array = np.atleast_2d(np.asarray(values, np.float64))

    def cell(value: float) -> Markup:
        if tone := _tone(value):
            return html('<td class="ns-bad ns-tone-{}">{}</td>', tone, number(value))
        return html("<td>{}</td>", number(round(value, 2) if abs(value) >= 0.01 else value))

    def heading(label: Any) -> Markup:
        return html("<th>{}</th>", number(label))

    lines = [join(map(cell, line)) for line in array]
    if len(rows):
        lines = [heading(label) + line for label, line in zip(rows, lines, strict=True)]
    if len(columns):
        lines.insert(0, join(map(heading, [*([""] if len(rows) else []), *columns])))
    body = join(html("<tr>{}</tr>", line) for line in lines)
    return html('<table class="ns-matrix"><caption>{}</caption>{}</table>', title, body)


def side_by_side(*parts: str) -> Markup:
    """Matrices in a line, with any plain strings between them as operators."""
    return html('<div class="ns-equation">{}</div>', join(html("<div>{}</div>", p) for p in parts))


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    def cell(value: Any) -> object:
        if isinstance(value, str | bool | np.bool_):
            return value if isinstance(value, str) else str(value)
        return TableCell(number(value), _tone(value), sort=float(value))

    return grid(columns, ([cell(value) for value in row] for row in rows))


def ranges(dtypes: Sequence[str], value: float) -> Markup:
    """Each dtype's reach on a log scale, paler where it is subnormal, and a line at `value`."""

    def place(magnitude: float) -> float:
        return round(100 * (math.log10(magnitude) - _DECADES[0]) / (_DECADES[1] - _DECADES[0]), 2)

    def bar(name: str) -> Markup:
        limits = float_format(name)
        right = 100 - place(limits.max)
        spans = (
            html('<i style="left: {}%; right: {}%"></i>', place(start), right)
            for start in (limits.smallest_subnormal, limits.smallest_normal)
        )
        line = html('<b style="left: {}%"></b>', place(value))
        return html("<span>{}</span><div>{}{}</div>", name, join(spans), line)

    ticks = (
        html('<em style="left: {}%">{}</em>', place(10.0**power), number(10.0**power))
        for power in range(-40, 40, 10)
    )
    return html(
        '<div class="ns-ranges">{}<span></span><p>{}</p></div>', join(map(bar, dtypes)), join(ticks)
    )


def verdict(report: Report) -> Markup:
    return verdict_banner(report.verdict, report.headline)


def by_depth(results: Mapping[str, Propagation], *, gradient: bool = False) -> list[Any]:
    """A legend and a plot of the signal, or of the gradient, of each labelled result."""
    from ..plots.propagation import depth_plot
    from ..plots.theme import SERIES

    entries = [swatch(colour, label) for colour, label in zip(SERIES, results, strict=False)]
    coloured = dict(zip(SERIES, results.values(), strict=False))
    direction = Direction.BACKWARD if gradient else Direction.FORWARD
    return [
        join([*entries, "dashed: theory"], " \N{EM SPACE}"),
        depth_plot(coloured, direction, height=400, text=_TEXT_PIXELS),
    ]
