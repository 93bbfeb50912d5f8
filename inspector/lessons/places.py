"""Pictures of where in a tensor the bad values lie, and the tensors of a trace to draw."""

from __future__ import annotations

from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.wording import counted

from ..markup.elements import Tone, html, join
from .notation import number, tone_of
from .sizes import key

_SHADES = 8


def output_of(report: TraceReport, name: str) -> NDArray[Any]:
    """What the node of this name wrote in the traced run, or the stored tensor of this name."""
    address = {record.name: record.address for record in report.worst.timeline}[name]
    assert report.source is not None
    return np.asarray(report.source.tensors(address)[0].value)


def places(
    title: str, values: ArrayLike, *, wrong: ArrayLike = False, largest: float = 0
) -> Markup:
    """A matrix as cells: grey by magnitude, and in colour for NaN, Inf and the mask `wrong`.

    Pictures that are given the same `largest` magnitude share their greys.
    """
    array = np.atleast_2d(np.squeeze(np.asarray(values, np.float64)))
    finite = np.isfinite(array)
    is_wrong = np.broadcast_to(np.squeeze(wrong), array.shape) & finite
    sizes = np.sqrt(abs(np.where(finite, array, 0)))
    shades = np.ceil(_SHADES * (sizes / (max(sizes.max(), np.sqrt(largest)) or 1)))

    # One path for each colour is far smaller than an element for each cell.
    def cells(mask: NDArray[np.bool_], tone: str, opacity: float = 1) -> Markup:
        squares = "".join(f"M{column} {row}h1v1h-1z" for row, column in np.argwhere(mask))
        return html('<path class="ns-tone-{}" opacity="{}" d="{}"/>', tone, opacity, squares)

    paths = [
        cells((shades == shade) & ~is_wrong, Tone.MUTED, shade / _SHADES)
        for shade in range(1, _SHADES + 1)
    ]
    marked = {
        str(tone_of(value)): (number(value), mask)
        for value, mask in [
            (np.nan, np.isnan(array)),
            (np.inf, np.isposinf(array)),
            (-np.inf, np.isneginf(array)),
        ]
    } | {Tone.WARN: ("finite but wrong", is_wrong)}
    found = {tone: pair for tone, pair in marked.items() if pair[1].any()}
    paths += [cells(mask, tone) for tone, (_, mask) in found.items()]
    counts = {
        tone: f"{label}: {counted(int(mask.sum()), 'value')}"
        for tone, (label, mask) in found.items()
    }
    return html(
        '<figure class="ns-picture ns-places"><figcaption>{}</figcaption><div>'
        '<svg viewBox="0 0 {} {}" preserveAspectRatio="none">{}</svg></div>{}</figure>',
        title,
        array.shape[1],
        array.shape[0],
        join(paths),
        key(counts or {Tone.MUTED: f"finite, up to {number(abs(array).max())}"}),
    )
