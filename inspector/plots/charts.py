"""The frames that several plots share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import holoviews as hv

from nanscope.engine.wording import printable


class Point(NamedTuple):
    """A marker of a `point_chart`. `title` and `note` are the two lines of its tooltip."""

    order: int  # its place along the x axis
    level: float
    colour: str
    marker: str
    size: int
    title: str
    note: str
    alpha: float = 0.85


def point_chart(
    points: Sequence[Point],
    guides: Any,
    *,
    start: int = 0,
    end: int | None = None,
    unselected_alpha: float = 0.85,
    **options: Any,
) -> Any:
    """A chart of a point for each node or tensor, in the graph's order, with hover and tap.

    `guides` are the lines and labels under the points, and `options` are those of the axes.
    The x axis runs from `start` to `end`, or to the last point.
    """
    rows = [p._replace(title=printable(p.title), note=printable(p.note)) for p in points]
    drawn = hv.Points(rows, list(Point._fields[:2]), list(Point._fields[2:])).opts(
        backend="bokeh",
        color="colour",
        marker="marker",
        size="size",
        alpha="alpha",
        framewise=True,
        nonselection_alpha=unselected_alpha,
        tools=["hover", "tap"],
        hover_tooltips="<b>@title</b><br>@note",
    )
    count = 1 + (end or max((point.order for point in points), default=0)) - start
    step = _tick_step(count)
    return (guides * drawn).opts(
        backend="bokeh",
        xlim=(start - 0.5 - count / 100, start + count * 1.01 - 0.5),
        xticks=list(range(start + -start % step, start + count, step)),
        framewise=True,
        show_grid=True,
        active_tools=[],
        shared_axes=False,
        responsive=True,
        **options,
    )


def _tick_step(count: int) -> int:
    steps = (int(digit * 10**power) for power in range(12) for digit in (1, 2, 5))
    return next(step for step in steps if count <= 12 * step)


def lean(plot: Any, _element: object) -> None:
    """A hook that drops the glyphs for selection, which are most of a chart's models."""
    for renderer in plot.state.renderers:
        if hasattr(renderer, "glyph"):
            renderer.update(selection_glyph=None, nonselection_glyph=None, muted_glyph=None)


def live_overlay(parts: list[Any], height: int) -> hv.Overlay:
    """A chart without tools, whose axes follow its data when it is redrawn in place."""
    return hv.Overlay([part.opts(backend="bokeh", framewise=True) for part in parts]).opts(
        backend="bokeh",
        height=height,
        responsive=True,
        framewise=True,
        toolbar=None,
        active_tools=[],
        show_legend=False,
        hooks=[lean],
    )
