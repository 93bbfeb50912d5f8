"""What a lesson's step shows: one sentence, and figures large enough for a projector.

Written notebooks import from here, so every name in `__all__` is public.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from nanscope.engine.init.results import Direction, Propagation
from nanscope.engine.reports.base import Report

from ..markup.elements import TableCell, grid, html, join, swatch, verdict_banner
from .notation import number, tone_of
from .places import output_of, places
from .sizes import bars, curves, lanes

__all__ = [
    "Finding",
    "bars",
    "by_depth",
    "curves",
    "lanes",
    "matrix",
    "number",
    "output_of",
    "places",
    "ranges",
    "side_by_side",
    "table",
    "verdict",
]

_TEXT_PIXELS = 17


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


def matrix(
    title: str, values: ArrayLike, *, rows: Sequence[Any] = (), columns: Sequence[Any] = ()
) -> Markup:
    """A small array with each value written out, and optional headings."""
    array = np.atleast_2d(np.asarray(values, np.float64))

    def cell(value: float) -> Markup:
        if tone := tone_of(value):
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
    """Figures in a line, with any plain strings between them as operators."""
    return html('<div class="ns-equation">{}</div>', join(html("<div>{}</div>", p) for p in parts))


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    def cell(value: Any) -> object:
        if isinstance(value, str | bool | np.bool_):
            return value if isinstance(value, str) else str(value)
        return TableCell(number(value), tone_of(value), sort=float(value))

    return grid(columns, ([cell(value) for value in row] for row in rows))


def ranges(dtypes: Sequence[str], value: float) -> Markup:
    """Each dtype's reach on a log scale, paler where it is subnormal, and a dot at `value`."""

    rows = [(dtype, dtype, [value], None) for dtype in dtypes]
    return lanes(rows, (1e-46, 1e40), ["", "", ""])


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
        html("<p>{}</p>", join([*entries, "dashed: theory"], " \N{EM SPACE}")),
        depth_plot(coloured, direction, height=400, text=_TEXT_PIXELS),
    ]
