"""Each node's error against the reference, in execution order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv

from nanscope.engine.analysis.run.results import NodeCheck
from nanscope.engine.wording import figure, printable

from .histogram import decade_ticks
from .theme import ACCENT, BAD, WARN

_LOWEST, _HIGHEST = -18, 3  # decades


def node_errors(nodes: Sequence[NodeCheck], *, height: int = 220) -> Any:
    """On a log scale under the tolerance. Exact nodes lie on the floor; divergent ones are red."""
    limits = [_decade(node.tolerance) for node in nodes]
    sizes = [_decade(node.relative_error) for node in nodes if 0 < node.relative_error < math.inf]
    floor = math.floor(min(*sizes, *limits, -7)) - 1
    ceiling = math.ceil(max(*sizes, *limits, -3)) + 1
    rows = [
        (
            index,
            _height(node, floor, ceiling),
            BAD if node.reason else ACCENT,
            "diamond" if node.reason else "circle",
            13 if node.reason else 5,
            printable(str(node.address)),
            printable(node.reason or f"relative error {figure(node.relative_error, 2)}"),
        )
        for index, node in enumerate(nodes)
    ]
    points = hv.Points(rows, ["order", "error"], ["colour", "marker", "size", "node", "note"]).opts(
        backend="bokeh",
        color="colour",
        marker="marker",
        size="size",
        alpha=0.8,
        nonselection_alpha=0.8,
        tools=["hover", "tap"],
        hover_tooltips="<b>@node</b><br>@note",
    )
    edges = [(index + side, y) for index, y in enumerate(limits) for side in (-0.5, 0.5)]
    tolerance = hv.Curve(edges, "order", "error").opts(
        backend="bokeh", color=WARN, line_width=1, line_dash="dashed"
    )
    return (tolerance * points).opts(
        backend="bokeh",
        xlabel="nodes, in execution order (dashed: the tolerance)",
        ylabel="relative error",
        xlim=(-0.5 - len(nodes) / 100, len(nodes) * 1.01 - 0.5),
        ylim=(floor - 0.4, ceiling + 0.4),
        xticks=list(range(len(nodes))) if len(nodes) < 12 else None,
        yticks=[(floor, "0"), *decade_ticks(floor + 1, ceiling, 5)],
        show_grid=True,
        active_tools=[],
        shared_axes=False,
        responsive=True,
        height=height,
    )


def _decade(value: float) -> float:
    return min(max(math.log10(value), _LOWEST), _HIGHEST) if value else _LOWEST


def _height(node: NodeCheck, floor: float, ceiling: float) -> float:
    """A node that diverges in its NaN or its shape has no error to speak of, and goes on top."""
    if node.relative_error == math.inf or (node.reason and node.relative_error <= node.tolerance):
        return ceiling
    return _decade(node.relative_error) if node.relative_error else floor
