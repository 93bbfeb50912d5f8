"""How close each node comes to float16's limit, and which nodes stay float32."""

from __future__ import annotations

import holoviews as hv

from nanscope.engine.analysis.fix.report import FixReport
from nanscope.engine.tensors.dtypes import float_format
from nanscope.engine.wording import figure, printable

from .theme import ACCENT, BAD, INK, WARN

_LIMIT = float_format("float16").max
# Mask fillers near 3e38 would flatten everything else, so the axis stops here.
_LOWEST, _HIGHEST = 1e-6, 1e12
_TOOLTIPS = [("node", "@name"), ("largest", "@shown")]


def precision_plot(report: FixReport, *, height: int = 300) -> hv.Overlay:
    """Each node's largest magnitude in the float32 run, in execution order."""
    places = [min(max(peak.largest, _LOWEST), _HIGHEST) for peak in report.peaks]
    order = hv.Dimension("order", label="node, in execution order", range=(-1, len(places)))
    reach = (min(places, default=1.0) / 4, max([_LIMIT, *places]) * 4)
    cut = ", cut at 10¹²" if _HIGHEST in places else ""
    largest = hv.Dimension("largest", label=f"largest magnitude{cut}", range=reach)
    layers = []
    for label, kept, colour, marker in (
        ("float16", False, ACCENT, "circle"),
        ("float32", True, WARN, "diamond"),
    ):
        rows = [
            (index, places[index], printable(peak.address.label), figure(peak.largest, 4))
            for index, peak in enumerate(report.peaks)
            if peak.kept == kept
        ]
        points = hv.Scatter(rows, [order], [largest, "name", "shown"], label=label)
        size = 7 if kept else 5
        layers.append(
            points.opts(
                backend="bokeh",
                color=colour,
                marker=marker,
                size=size,
                alpha=0.85,
                hover_tooltips=_TOOLTIPS,
            )
        )
    for label, level, colour, dash in (
        ("float16's limit", _LIMIT, BAD, "solid"),
        (f"limit ÷ {report.margin:g}", _LIMIT / report.margin, INK, "dashed"),
    ):
        line = hv.Curve([(-0.5, level), (len(places) - 0.5, level)], order, largest, label=label)
        layers.append(line.opts(backend="bokeh", color=colour, line_dash=dash, line_width=1.5))
    return hv.Overlay(layers).opts(
        backend="bokeh",
        logy=True,
        height=height,
        responsive=True,
        legend_position="right",
        show_grid=True,
        active_tools=["pan"],
    )
