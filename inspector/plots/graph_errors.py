"""How far B has drifted from A at each tensor, and what each suspect does to the outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv

from nanscope.engine.analysis.diff.results import Suspect, TensorDiff
from nanscope.engine.wording import figure, printable

from .histogram import decade_ticks
from .theme import ACCENT, BAD, INK, WARN

_DECADES = (-12, 3)  # the most that the axis spans
_MARKED_SUSPECTS = 10
_FIELDS = ["colour", "marker", "size", "tensor", "title", "note"]


def graph_errors(
    tensors: Sequence[TensorDiff], suspects: Sequence[Suspect], *, height: int = 260
) -> Any:
    """One set of points, whose `tensor` column names the tensor behind each."""
    order = {row.name: index for index, row in enumerate(tensors)}
    marked = [suspect for suspect in suspects[:_MARKED_SUSPECTS] if suspect.tensor in order]
    limit = next((row.tolerance for row in tensors if row.tolerance), 1e-4)
    errors = [limit, *(row.distance for row in tensors), *(one.output_error for one in marked)]
    decades = [math.log10(error) for error in errors if 0 < error < math.inf]
    floor = max(math.floor(min(decades)), _DECADES[0]) - 1
    ceiling = min(math.ceil(max(decades)), _DECADES[1]) + 1

    def level(error: float) -> float:
        if error in (0, math.inf):
            return ceiling if error else floor
        return min(max(math.log10(error), floor + 1), ceiling - 1)

    rows = [
        (
            index,
            level(row.distance),
            *_look(row),
            index,
            printable(row.address.label),
            printable(row.summary),
        )
        for index, row in enumerate(tensors)
    ]
    rows += [
        (
            order[one.tensor],
            level(one.output_error),
            *(WARN, "diamond", 18 if rank == 1 else 12),
            order[one.tensor],
            printable(f"suspect {rank}: {one.address.label}"),
            f"changes the outputs by {figure(one.output_error)}",
        )
        for rank, one in enumerate(marked, 1)
    ]
    points = hv.Points(rows, ["order", "error"], _FIELDS).opts(
        color="colour",
        marker="marker",
        size="size",
        alpha=0.85,
        nonselection_alpha=0.85,
        tools=["hover", "tap"],
        hover_tooltips="<b>@title</b><br>@note",
        backend="bokeh",
    )
    line = hv.HLine(level(limit)).opts(color=INK, line_width=1, line_dash="dashed", backend="bokeh")
    margin = 0.5 + len(tensors) / 100
    return (points * line).opts(
        xlabel="tensors, in the order of A",
        ylabel="relative error",
        xlim=(-margin, len(tensors) - 1 + margin),
        ylim=(floor - 0.4, ceiling + 0.4),
        xticks=list(range(len(tensors))) if len(tensors) < 12 else None,
        yticks=[(floor, "0"), *decade_ticks(floor + 1, ceiling - 1, 5), (ceiling, "∞")],
        show_grid=True,
        active_tools=[],
        shared_axes=False,
        responsive=True,
        height=height,
        backend="bokeh",
    )


def _look(row: TensorDiff) -> tuple[str, str, int]:
    if math.isinf(row.distance):
        return BAD, "x", 11
    return ACCENT, "circle", 9 if row.decides else 5
