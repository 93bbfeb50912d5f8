"""The plot of relative errors along a graph: of each node in a run, or each tensor in a diff."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv

from nanscope.engine.analysis.diff.results import Suspect
from nanscope.engine.analysis.pairing.tensor_diff import TensorDiff
from nanscope.engine.analysis.run.results import NodeCheck
from nanscope.engine.wording import figure

from .charts import Point, point_chart
from .labels import decade_ticks
from .theme import ACCENT, BAD, INK, WARN

_LOWEST, _HIGHEST = -18, 3  # the decades that the axis may span
_SPAN = 6  # the most decades under the largest error
_SPECKS = 0.05  # the share of the errors that may lie far under the rest
_MARKED_SUSPECTS = 10


def node_errors(nodes: Sequence[NodeCheck]) -> Any:
    """Each node's error against the reference. Divergent nodes are red."""
    points = []
    for order, node in enumerate(nodes):
        # A node that diverges in its NaN or its shape has no error to speak of, and goes on top.
        is_unmeasured = node.reason and node.relative_error <= node.tolerance
        error = math.inf if is_unmeasured else node.relative_error
        look = (BAD, "diamond", 13) if node.reason else (ACCENT, "circle", 5)
        note = node.reason or f"relative error {figure(node.relative_error, 2)}"
        points.append(Point(order, error, *look, str(node.address), note))
    xlabel = "nodes, in execution order (dashed: the tolerance)"
    return _error_plot(points, [node.tolerance for node in nodes], xlabel, height=220)


def tensor_errors(tensors: Sequence[TensorDiff], suspects: Sequence[Suspect]) -> Any:
    """How far B is from A at each tensor, and above a suspect's, its effect on the outputs."""
    points = []
    for order, row in enumerate(tensors):
        dot = (ACCENT, "circle", 9 if row.decides else 5)
        look = (BAD, "x", 11) if math.isinf(row.distance) else dot
        points.append(Point(order, row.distance, *look, row.address.label, row.summary))
    orders = {row.name: order for order, row in enumerate(tensors)}
    marked = [suspect for suspect in suspects[:_MARKED_SUSPECTS] if suspect.tensor in orders]
    for rank, one in enumerate(marked, 1):
        look = (WARN, "diamond", 18 if rank == 1 else 12)
        title = f"suspect {rank}: {one.address.label}"
        note = f"changes the outputs by {figure(one.output_error)}"
        points.append(Point(orders[one.tensor], one.output_error, *look, title, note))
    tolerance = next((row.tolerance for row in tensors if row.tolerance), 1e-4)
    return _error_plot(points, [tolerance] * len(tensors), "tensors, in the order of A", height=260)


def _error_plot(points: list[Point], tolerances: list[float], xlabel: str, *, height: int) -> Any:
    """A log scale, with 0 on its floor and ∞ on its ceiling. Each point's `level` is its error."""
    errors = sorted(_decade(point.level) for point in points if 0 < point.level < math.inf)
    limits = [_decade(limit) for limit in tolerances if 0 < limit < math.inf]
    # A few specks of rounding must not stretch the axis, so they lie on the floor with the zeros.
    specks = errors[int(len(errors) * _SPECKS)] - 1 if errors else 0
    lowest = max(specks, errors[-1] - _SPAN) if errors else 0
    decades = [decade for decade in errors if decade >= lowest] + limits or [0]
    floor, ceiling = math.floor(min(decades)) - 1, math.ceil(max(decades)) + 1
    bottom = f"≤ 1e{floor}" if errors and errors[0] <= floor else "0"

    def level(error: float) -> float:
        return floor if error == 0 else max(floor, _decade(error)) if error < math.inf else ceiling

    steps = [(i + side, level(limit)) for i, limit in enumerate(tolerances) for side in (-0.5, 0.5)]
    line = hv.Curve(steps, "order", "level")
    return point_chart(
        [point._replace(level=level(point.level)) for point in points],
        line.opts(backend="bokeh", color=INK, line_width=1, line_dash="dashed"),
        xlabel=xlabel,
        ylabel="relative error",
        ylim=(floor - 0.4, ceiling + 0.4),
        yticks=[(floor, bottom), *decade_ticks(floor + 1, ceiling - 1, 5), (ceiling, "∞")],
        height=height,
    )


def _decade(error: float) -> float:
    return min(max(math.log10(error), _LOWEST), _HIGHEST)
