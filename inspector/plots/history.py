"""The largest activation and gradient of each of a program's last steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv
from markupsafe import Markup

from nanscope.engine.watch.results import StepPeaks
from nanscope.engine.wording import number

from ..markup.elements import join, muted, swatch
from .charts import Point, point_chart
from .labels import decade_ticks
from .theme import BAD, SERIES

_COLOURS = {"activation": SERIES[0], "gradient": SERIES[1]}


def _points(history: Sequence[StepPeaks], name: str) -> list[Point]:
    sizes = ((peaks.step, getattr(peaks, name)) for peaks in history)
    return [
        Point(
            step, math.log10(x), _COLOURS[name], "circle", 4, f"step {step}", f"{name} {number(x)}"
        )
        for step, x in sizes
        if x
    ]


def has_history(history: Sequence[StepPeaks]) -> bool:
    return len(history) > 1 and any(_points(history, name) for name in _COLOURS)


def history_strip(history: Sequence[StepPeaks], fault: int | None) -> Any:
    """The chart, with a rule at the step of the fault."""
    lines = {name: _points(history, name) for name in _COLOURS}
    points = [point for line in lines.values() for point in line]
    guides = [
        hv.Curve([point[:2] for point in line]).opts(backend="bokeh", color=_COLOURS[name])
        for name, line in lines.items()
        if line
    ]
    if fault is not None:
        guides.append(
            hv.VLine(fault).opts(backend="bokeh", color=BAD, line_dash="dashed", line_width=1)
        )
    levels = [point.level for point in points]
    low, high = math.floor(min(levels)), math.floor(max(levels)) + 1
    return point_chart(
        points,
        hv.Overlay(guides),
        start=history[0].step,
        end=max(history[-1].step, fault or 0),
        xlabel="step",
        ylabel="largest",
        ylim=(low - 0.2, high + 0.2),
        yticks=decade_ticks(low, high, 3),
        height=150,
    )


def history_key(history: Sequence[StepPeaks]) -> Markup:
    shown = (name for name in _COLOURS if _points(history, name))
    return muted(join((swatch(_COLOURS[name], name, glyph="●") for name in shown), " \N{EM SPACE}"))
