"""Finding whole channels that carry signal in one tensor and are constant in another.

A relative error misses them when larger channels lie beside them. docs/diff.md has the rule.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..wording import and_more, figure
from .dtypes import Array, dtype_name, is_numeric

FEWEST_VALUES = 3  # fewer are equal by chance
_PROBES = 16
_BATCH = 1 << 18
# What cancellation leaves of a zero, as a share of an ordinary channel.
_NOISE, _NARROW_NOISE = 1e-6, {"float16": 2.5e-4, "bfloat16": 2e-3}
_WIDEST_BOUND = 0.1  # no tolerance excuses the loss of more than this share of a channel
# A channel that is not at the constant in this share of its places is dense, or else sparse.
_DENSE, _SPARSE = 0.75, 0.25
_CLIPPED_FLOOR = 1e-3  # what one between the two must reach, as a share of an ordinary channel
_GAP = 4.0  # the ratio of sizes that parts two kinds of channel
# Among many channels, training leaves a few that are nearly dead, so it takes a wider one.
_MANY, _WIDE_GAP = 32, 16.0
_MOST_RANGES = 6


class _Loss(NamedTuple):
    share: float  # of the tensor
    sentence: str


class _Channels(NamedTuple):
    """For each slice along one axis, figures of the side that has the signal."""

    size: Array  # the root mean square
    spread: Array  # the standard deviation
    error: Array  # the root mean square of the difference
    low: Array
    high: Array
    constant: Array  # the other side's largest value
    sums_to_one: bool  # across the slices, as probabilities do


def lost_slice(value: Array, reference: Array, tolerance: float = 1e-4) -> str | None:
    """A sentence on the channels that one side has lost, `value`'s side first; or None.

    A channel that is within `tolerance` of a constant, by itself, had nothing to lose.
    """
    if value.shape != reference.shape or value.ndim < 2:
        return None
    if not all(is_numeric(side.dtype) and side.dtype.kind != "c" for side in (value, reference)):
        return None
    bound = min(tolerance, _WIDEST_BOUND)
    with np.errstate(all="ignore"):
        losses = [
            loss
            for axis, length in enumerate(value.shape)
            if length > 1 and value.size >= FEWEST_VALUES * length
            for is_ours in (True, False)
            if (loss := _loss_along(value, reference, axis, bound, is_ours=is_ours))
        ]
    return max(losses, key=lambda loss: loss.share).sentence if losses else None


def _loss_along(
    value: Array, reference: Array, axis: int, bound: float, *, is_ours: bool
) -> _Loss | None:
    sides = (value, reference) if is_ours else (reference, value)
    dead, live = (np.moveaxis(side, axis, 0) for side in sides)
    moved = _moved_in_flat_slices(dead, live)
    if not (moved >= FEWEST_VALUES).any():
        return None
    # Places where every slice is 0 are padding.
    in_use = ((live != 0) & np.isfinite(live) & np.isfinite(dead)).any(0).ravel()
    density = moved / max(np.count_nonzero(in_use), 1)
    if not (density >= _SPARSE).any():  # as after most ReLUs, so the measuring is spared
        return None
    channels = _measure(dead, live, in_use)
    lost = _with_signal(
        channels, moved, density, _NARROW_NOISE.get(dtype_name(live.dtype), _NOISE), bound
    )
    if not lost.any():
        return None
    constants = np.unique(channels.constant[lost])
    state = "constant" if constants[1:].size else f"all {figure(constants[0], 4)}"
    state = "all zero" if state == "all 0" else state
    low, high = figure(channels.low[lost].min()), figure(channels.high[lost].max())
    signal = f"values of {low}" if low == high else f"values from {low} to {high}"
    many = int(lost.sum()) > 1
    subject = f"channel{'s' * many} {_ranges(np.flatnonzero(lost))} of axis {axis}"
    if is_ours:
        return _Loss(lost.mean(), f"{subject} {'are' if many else 'is'} {state}, against {signal}")
    return _Loss(lost.mean(), f"{subject} {'hold' if many else 'holds'} {signal}, against {state}")


def _moved_in_flat_slices(dead: Array, live: Array) -> Array:
    """For each slice that is constant in `dead`, in how many places `live` differs; else 0."""
    # A few places rule out nearly every slice, so that a healthy pair is not read again.
    first, last = (np.moveaxis(dead, 0, -1)[(end,) * (dead.ndim - 1)] for end in (0, -1))
    flat: Array = (first == last) | ~(np.isfinite(first) & np.isfinite(last))
    size = dead[0].size
    spaced = np.unique(np.arange(_PROBES) * (size - 1) // (_PROBES - 1))
    places = np.unravel_index(spaced, dead.shape[1:])
    for batch in _batches(np.flatnonzero(flat), len(spaced)):
        flat[batch] = _is_constant(_rows(dead[batch[:, None], *places]))
    for batch in _batches(np.flatnonzero(flat), size):
        flat[batch] = _is_constant(_rows(dead[batch]))
    moved = np.zeros(len(flat), np.intp)
    for batch in _batches(np.flatnonzero(flat), size):
        moved[batch] = (np.abs(_rows(dead[batch]) - _rows(live[batch])) > 0).sum(1)
    return moved


def _measure(dead: Array, live: Array, in_use: Array) -> _Channels:
    parts, totals = [], np.zeros(live[0].size)
    for batch in _batches(np.arange(len(dead)), dead[0].size):
        ours, theirs = _rows(dead[batch]), _rows(live[batch])
        known = ~np.isnan(ours - theirs)
        values, errors = np.where(known, theirs, 0), np.where(known, ours - theirs, 0)
        count = np.maximum(known.sum(1), 1)
        deviations = np.where(known, values - (values.sum(1) / count)[:, None], 0)
        norms = (_norms(x) / np.sqrt(count) for x in (values, deviations, errors))
        ends = np.fmin.reduce(theirs, 1), np.fmax.reduce(theirs, 1), np.fmax.reduce(ours, 1)
        parts.append((*norms, *ends))
        totals += values.sum(0)
    size, spread, error, low, high, constant = map(np.concatenate, zip(*parts, strict=True))
    sums_to_one = bool(not (low < 0).any() and (np.abs(totals[in_use] - 1) < 0.01).all())
    return _Channels(size, spread, error, low, high, constant, sums_to_one)


def _with_signal(
    channels: _Channels, moved: Array, density: Array, noise: float, bound: float
) -> Array:
    """Those of the flattened slices that held more than noise, or than the tail of their kind."""
    flat = moved > 0
    kept = ~flat & (channels.size > 0)
    if not kept.any():
        return np.zeros_like(flat)
    ordinary = np.quantile(channels.size[kept], 0.5, method="lower")
    signal = np.where(channels.constant == 0, channels.size, channels.spread)
    # A ReLU's channel near zero is at the constant in most places, on either side.
    peak = np.fmax(channels.high - channels.constant, channels.constant - channels.low)
    is_clipped = (density >= _SPARSE) & (peak > _CLIPPED_FLOOR * ordinary)
    lost: Array = flat & ((density >= _DENSE) | is_clipped) & (moved >= FEWEST_VALUES)
    lost &= (signal > noise * ordinary) & (signal > bound * channels.size)
    if not lost.any():
        return lost
    # Rounding to one step takes the weakest of many like channels. That is within its error.
    largest = channels.size[lost].max()
    sizes = np.sort([largest, *channels.size[kept & (channels.size > largest)]])
    gap = _GAP if kept.sum() < _MANY else _WIDE_GAP
    if (sizes[1:] > gap * sizes[:-1]).any() and not channels.sums_to_one:
        return lost
    alike = kept & (channels.size <= gap * largest)
    lost &= signal > _GAP * np.quantile(channels.error[alike if alike.any() else kept], 0.9)
    return lost


def _batches(indices: Array, slice_size: int) -> Iterator[Array]:
    step = max(_BATCH // slice_size, 1)
    return (indices[start : start + step] for start in range(0, len(indices), step))


def _rows(slices: Array) -> Array:
    """Each slice as a row of float64, with NaN for Inf too."""
    rows = slices.astype(np.float64).reshape(len(slices), -1)
    rows[np.isinf(rows)] = np.nan
    return rows


def _norms(rows: Array) -> Array:
    """Scaled, so that no square overflows or vanishes. `np.hypot.reduce` is ten times slower."""
    peaks = np.abs(rows).max(1, initial=np.finfo(np.float64).tiny)
    return np.asarray(peaks * np.linalg.norm(rows / peaks[:, None], axis=1))


def _is_constant(rows: Array) -> Array:
    return np.asarray(~(np.fmin.reduce(rows, 1) < np.fmax.reduce(rows, 1)))


def _ranges(indices: Array) -> str:
    """'1, 4 to 6, 9'."""
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    shown = [f"{run[0]} to {run[-1]}" if run[1:].size else f"{run[0]}" for run in runs]
    return ", ".join(shown[:_MOST_RANGES]) + and_more(sum(map(len, runs[_MOST_RANGES:])))
