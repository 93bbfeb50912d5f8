"""A weight's histogram under the exact densities of schemes."""

from __future__ import annotations

from collections.abc import Mapping

import holoviews as hv
import numpy as np

from nanscope.engine.init.distributions import Distribution
from nanscope.engine.tensors.dtypes import Array
from nanscope.engine.tensors.statistics import Statistics

from .charts import live_overlay
from .theme import INK

_MOST_BARS = 96
_TAIL = 0.001  # the share at each end that may be out of sight, so outliers do not set the scale


def weights_plot(
    sample: Statistics, laws: Mapping[str, Distribution], *, fill: str = INK, height: int = 150
) -> hv.Overlay:
    """A histogram under density curves. `laws` maps a curve's colour to its distribution."""
    edges, heights = _bars(sample)
    reaches = [law.mean + side * 2.5 * law.std for law in laws.values() for side in (-1, 1)]
    span = edges[-1] - edges[0]
    # A law far wider than the sample is drawn as far as it matters: as a flat line.
    low = max(min([edges[0], *reaches]), edges[0] - span / 3) - span / 20
    high = min(max([edges[-1], *reaches]), edges[-1] + span / 3) + span / 20
    x = np.linspace(low, high, 400)
    with np.errstate(all="ignore"):
        densities = {colour: law.density(x) for colour, law in laws.items()}
    curves = [
        {"weight": x, "density": y, "colour": colour}
        for colour, y in densities.items()
        if y is not None
    ]
    peaks = [heights.max(), *(y.max() for y in densities.values() if y is not None)]
    axes = [
        hv.Dimension("weight", range=(low, high)),
        hv.Dimension("density", range=(0, 1.08 * min(max(peaks), 4 * heights.max()))),
    ]
    bars = hv.Histogram((edges, heights), kdims=axes[:1], vdims=axes[1:])
    # HoloViews cannot tell from no data that "colour" holds colours.
    unseen = {"weight": x, "density": x * np.nan, "colour": INK}
    lines = hv.Contours(curves or [unseen], axes, "colour").opts(
        backend="bokeh", color="colour", line_width=2
    )
    bars = bars.opts(backend="bokeh", fill_color=fill, alpha=0.4, line_alpha=0)
    return live_overlay([bars, lines], height).opts(
        backend="bokeh", xlabel="", xticks=4, yaxis=None
    )


def _bars(sample: Statistics) -> tuple[Array, Array]:
    """The edges and densities of the bulk of the values."""
    edges, counts = sample.histogram.edges, sample.histogram.counts
    if sample.minimum == sample.maximum:
        reach = abs(sample.mean) or 1.0
        return sample.mean + reach * np.array([-1, -0.02, 0.02, 1]), np.array([0.0, 1.0, 0.0])
    if counts.size > _MOST_BARS:
        shares = counts.cumsum() / sample.finite_count
        first, last = np.searchsorted(shares, [_TAIL, 1 - _TAIL])
        starts = np.arange(first, last + 1, -(-(last + 1 - first) // _MOST_BARS))
        edges, counts = edges[[*starts, last + 1]], np.add.reduceat(counts[: last + 1], starts)
    with np.errstate(all="ignore"):
        return edges, np.nan_to_num(counts / sample.finite_count / np.diff(edges))
