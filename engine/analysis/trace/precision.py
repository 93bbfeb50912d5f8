"""Outputs that rounding alone has made wrong: the strict run against a float32 run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import replace

import numpy as np

from ...errors import ModelError
from ...execution.activity import stage
from ...execution.backend import Backend
from ...naming import UniqueNames
from ...onnx.address import Kind
from ...onnx.model import Model
from ...tensors.agreement import Precision, Tolerance
from ...tensors.comparison import compare
from ...tensors.dtypes import Array, is_float
from ...tensors.fillers import HIDING_FILLER
from ...tensors.lost_slices import lost_slice
from ...tensors.values import Pair, Value, paired_leaves
from ...wording import figure
from .blame import Blame
from .damage import can_be_bad
from .results import Cause, Fate, Health, Origin, Record, fate_rank
from .tracker import TrackedRun
from .wide_runs import NARROW, WideRuns

_SUSPECT = 10  # times the agreement tolerance
_SLICE_BOUND = 0.1  # a channel that varies by less than this around a constant had nothing to lose
_VAST = 1e30  # stands for an infinite error, which ties could not be broken among


def is_narrow(tracked: TrackedRun) -> bool:
    """Whether the run held any tensor in float16 or bfloat16."""
    return any(record.dtype in NARROW for record in tracked.timeline)


def with_rounding_faults(
    tracked: TrackedRun,
    values: Mapping[str, Value],
    unrounded: Callable[[], Model],
    new_backend: Callable[[], Backend],
    at_hand: Mapping[str, Value] | None,
    state: Container[str] = (),
) -> TrackedRun:
    """The run, with an origin or a warning if its outputs are far from float32's.

    `at_hand` are the outputs of a float32 run that was made anyway. If they agree, that is all.
    """
    names = _unexplained(tracked)
    dtype = "bfloat16" if any(r.dtype == "bfloat16" for r in tracked.timeline) else "float16"
    tolerance = Tolerance.for_precision(Precision[dtype.upper()]).relative
    if not names or (at_hand and not _remark(tracked.outputs, at_hand, names, tolerance)):
        return tracked
    narrow: dict[tuple[Kind, str], Record] = {}
    for record in tracked.timeline:
        if record.dtype in NARROW and record.address.kind is not Kind.INPUT:
            narrow.setdefault(record.address.identity, record)
    if not narrow:
        return tracked
    runs = WideRuns(unrounded(), values, new_backend, narrow, tracked.draws)
    try:
        with stage("float32 run"):
            wide = runs.outputs()
    except ModelError as error:
        return _warned(tracked, f"rounding was not checked, as there was no float32 run: {error}")
    errors = {name: _worst_error(tracked.outputs, wide, [name]) for name in names}
    wrong = [name for name in names if errors[name] > _SUSPECT * tolerance]
    leading = [name for name in wrong or names if name not in state]
    remark = _remark(tracked.outputs, wide, leading, tolerance) if state else ""
    remark = remark or _remark(tracked.outputs, wide, names, tolerance)
    if not wrong:
        return _warned(tracked, f"in {dtype}, {remark}") if remark else tracked
    with stage("search for the rounding at fault"):
        origin = Blame(runs, lambda outputs: _worst_error(outputs, wide, wrong)).origin(
            max(errors.values())
        )
    detail = f"{origin.detail}; in all, {remark}"
    return _with_origin(tracked, replace(origin, outputs=tuple(wrong), detail=detail))


def _unexplained(tracked: TrackedRun) -> list[str]:
    """The outputs that no NaN, Inf or wrapped integer is known to have spoilt."""
    harmful = [o for o in tracked.origins if o.fate in (Fate.REACHES_OUTPUT, Fate.ABSORBED)]
    if any(not origin.outputs for origin in harmful):  # it steered the run
        return []
    spoilt = {name for origin in harmful for name in origin.outputs}
    return [name for name in tracked.outputs if name not in spoilt]


def _worst_error(
    outputs: Mapping[str, Value], wide: Mapping[str, Value], names: Collection[str]
) -> float:
    pairs = (pair for name in names for pair in paired_leaves(name, outputs[name], wide[name]))
    return max(map(_error, pairs), default=0.0)


def _error(pair: Pair) -> float:
    """The relative error of one array. A channel that is lost is wholly wrong, however small."""
    _, value, reference = pair
    error = _overall_error(pair)
    if value is None or reference is None or not is_float(value.dtype) or not 0 < error < 1:
        return error
    with np.errstate(all="ignore"):
        return 1.0 if lost_slice(value, reference.astype(value.dtype), _SLICE_BOUND) else error


def _overall_error(pair: Pair) -> float:
    """The relative error of one array; for one of another shape, that of its size or its scale."""
    _, value, reference = pair
    if value is None or reference is None:
        return 1.0
    if value.shape != reference.shape:
        both: list[tuple[float, ...]] = [(value.size, reference.size)]
        if is_float(value.dtype) and value.size and reference.size:
            both.append(tuple(compare(x, x).reference_rms for x in (value, reference)))
        return max(abs(a - b) / (max(a, b) or 1) for a, b in both)
    if value.dtype == object:
        return float(np.mean(value != reference)) if value.size else 0.0
    if is_float(value.dtype):
        value, reference = _comparable(value, reference)
    error = compare(value, reference).relative_error
    return error if error < _VAST else _VAST


def _comparable(value: Array, reference: Array) -> tuple[Array, Array]:
    """Both as the output's own dtype can hold them, with masks' fillers left out."""
    with np.errstate(all="ignore"):
        ours, theirs = (np.asarray(x, value.dtype).astype(np.float64) for x in (value, reference))
    left_out = ((ours <= -HIDING_FILLER) & (theirs <= ours) & _is_filler(ours)) | ~np.isfinite(
        theirs
    )
    return np.where(left_out | ~np.isfinite(ours), 0, ours), np.where(left_out, 0, theirs)


def _is_filler(x: Array) -> Array:
    """Where a tensor is within 1% of its least value, if that is one that masks are made of."""
    least = x.min(initial=0)
    is_filler = any(abs(least + size) < 0.01 * size for size in (1e4, 65_504)) or least < -1e8
    return np.asarray(is_filler & (x <= 0.99 * least))


def _remark(
    outputs: Mapping[str, Value], wide: Mapping[str, Value], names: Collection[str], bound: float
) -> str:
    """How the worst output differs from float32's, if any does."""
    pairs = [pair for name in names for pair in paired_leaves(name, outputs[name], wide[name])]
    for pair in sorted(pairs, key=_error, reverse=True):
        error = _overall_error(pair)
        name, value, reference = pair
        subject = f"output {name!r}"
        if value is None or reference is None or value.shape != reference.shape:
            shapes = (getattr(x, "shape", None) for x in (value, reference))
            return "{} has the shape {}, and {} in float32".format(subject, *shapes)
        if error > bound:
            size = (
                "is zero in float32"
                if error == _VAST
                else f"is {figure(error, 2)} from a float32 run's (relative error)"
            )
            return f"{subject} {size}"
        if lost := lost_slice(value, reference, bound):
            return f"{subject} has lost what a float32 run has: {lost}"
        if not can_be_bad(value) and (count := np.count_nonzero(value != reference)):
            return f"{subject} differs from a float32 run's in {count:,} of its values"
    return ""


def _warned(tracked: TrackedRun, *warnings: str) -> TrackedRun:
    return replace(tracked, warnings=(*tracked.warnings, *warnings))


def _with_origin(tracked: TrackedRun, origin: Origin) -> TrackedRun:
    """The run with one more origin, and with all that follows it marked as wrong."""
    others = [o for o in tracked.origins if o.address.identity != origin.address.identity]
    # An overflow that looked harmless at each node has spoilt the output after all.
    for known in (o for o in tracked.origins if o not in others):
        is_worse = fate_rank(known.fate) <= fate_rank(Fate.ABSORBED)
        harm = replace(known, fate=Fate.ABSORBED, fate_at=None, outputs=origin.outputs)
        origin = (
            known
            if is_worse
            else harm
            if known.cause is Cause.OVERFLOW
            else replace(origin, id=known.id)
        )
    origin = replace(origin, id=origin.id or UniqueNames({o.id for o in others}).fresh(origin.name))
    timeline, reached = list(tracked.timeline), set[int]()
    for position, record in enumerate(timeline):
        if record.address.identity == origin.address.identity or not reached.isdisjoint(
            record.sources
        ):
            reached.add(position)
            health = Health.WRONG if record.health is Health.CLEAN else record.health
            is_origin = record.address == origin.address
            timeline[position] = replace(record, health=Health.ORIGIN if is_origin else health)
    order = {record.address: position for position, record in enumerate(timeline)}
    origins = sorted(
        [*others, origin], key=lambda o: (o.op_type is not None, order.get(o.address, 0))
    )
    primary = tracked.primary
    if primary is None or fate_rank(primary.fate) > fate_rank(Fate.ABSORBED):
        primary = origin
    return replace(tracked, origins=tuple(origins), primary=primary, timeline=tuple(timeline))
