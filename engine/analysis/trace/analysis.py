"""The trace command: a tracked strict run of each input set, beside a plain run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from nanscope.engine.analysis import repro as repros
from nanscope.engine.analysis.trace.damage import as_tensor, can_be_bad
from nanscope.engine.analysis.trace.forecast import forecast
from nanscope.engine.analysis.trace.graphs import Subject
from nanscope.engine.analysis.trace.probe import Probed
from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.analysis.trace.results import Fate, Origin, SetTrace, Site, worst_set
from nanscope.engine.analysis.trace.tracker import Tracked
from nanscope.engine.errors import ModelError, UsageError
from nanscope.engine.execution.activity import stage
from nanscope.engine.models.inputs import InputSet
from nanscope.engine.models.job import Job
from nanscope.engine.models.session import plain_run
from nanscope.engine.reports.base import Provenance
from nanscope.engine.tensors.detection import has_nan_inf
from nanscope.engine.tensors.dtypes import Array, is_numeric
from nanscope.engine.tensors.picture import Picture
from nanscope.engine.tensors.pooling import pool
from nanscope.engine.tensors.values import Value
from nanscope.engine.wording import counted

FORECAST_DTYPES = ("float16", "bfloat16")


def trace(job: Job, *, as_dtype: str | None = None, repro: Path | None = None) -> TraceReport:
    if as_dtype not in (None, *FORECAST_DTYPES):
        raise UsageError(f"cannot forecast {as_dtype!r}: use float16 or bfloat16")
    if repro is not None:
        repros.check_repro_folder(repro)
    with Subject(job, as_dtype) as subject:
        sets = tuple(_trace_set(subject, one, as_dtype) for one in subject.sets)
        worst = worst_set(sets)
        primary, picture, written = sets[worst].primary, None, None
        if primary is not None:
            picture, written = _evidence(subject, subject.sets[worst].values, primary, repro)
        elif repro is not None:
            subject.notes["no repro was written, since there is no primary origin"] = None
        return TraceReport(
            sets=sets,
            job=job,
            picture=picture,
            repro=written,
            warnings=tuple(subject.notes),
            provenance=Provenance(
                files=(subject.original.label,),
                input_files=tuple(dict.fromkeys(f for one in subject.sets for f in one.files)),
                provider=subject.provider.name,
                seed=job.seed,
            ),
        )


def tensors_at(
    job: Job, site: Site, *, set_index: int = 0, as_dtype: str | None = None
) -> list[tuple[str, str, Array, tuple[str | None, ...]]]:
    """The role, name, values and axis names of each numeric tensor of a step, outputs first."""
    with Subject(job, as_dtype) as subject, stage("strict run"):
        found = subject.probe(subject.sets[set_index].values, site)
        names = subject.traced.axis_names
        return [
            (role, name, np.array(tensor), names.get(name, ()))
            for role, pairs in (("output", found.outputs), ("input", found.inputs))
            for name, tensor in _numeric(pairs)
        ]


def _trace_set(subject: Subject, given: InputSet, as_dtype: str | None) -> SetTrace:
    def warn(*warnings: str) -> None:
        prefix = f"{given.label}: " if len(subject.sets) > 1 else ""
        subject.notes |= dict.fromkeys(prefix + warning for warning in warnings)

    with stage("strict run"):
        tracked = subject.track(given.values)
    warn(*given.warnings, *tracked.warnings)
    if given.is_empty:
        warn("the inputs are empty, so no value computed from them was checked")
    plain_run_finite = None
    try:
        with stage("plain run"):
            outputs = plain_run(subject.original, given.values, subject.plain_provider)
        tensors = map(as_tensor, outputs.values())
        plain_run_finite = not any(can_be_bad(x) and has_nan_inf(x) for x in tensors)
        if not plain_run_finite and all(o.fate is not Fate.REACHES_OUTPUT for o in tracked.origins):
            with stage("strict run of the optimised graph"):
                tracked = _joined(tracked, subject.track(given.values, optimised=True))
    except ModelError as error:
        if plain_run_finite is not None:
            warn(f"the optimised graph could not be stepped: {error}")
        elif tracked.failure is None:
            warn(f"there was no plain run to compare with: {error}")
    outlook = None
    if as_dtype is not None:
        if doubles := {r.site.key for r in tracked.timeline if r.op_type and r.dtype == "float64"}:
            warn(
                f"the forecast does not cover {counted(len(doubles), 'float64 node')}, "
                "since converters leave those as they are"
            )
        with stage("float32 run"):
            outlook = forecast(subject.original, given.values, subject.backend(), as_dtype)
    return SetTrace(
        label=given.label,
        generated_inputs=given.generated,
        has_empty_inputs=given.is_empty,
        origins=tracked.origins,
        primary=tracked.primary,
        timeline=tracked.timeline,
        plain_run_finite=plain_run_finite,
        failure=tracked.failure,
        forecast=outlook,
    )


def _joined(strict: Tracked, optimised: Tracked) -> Tracked:
    """The strict run's findings, then those of the optimised graph that explain the plain run."""
    if optimised.primary is None or optimised.primary.fate is not Fate.REACHES_OUTPUT:
        return strict

    def renamed(origin: Origin) -> Origin:
        return replace(origin, id=f"{origin.id} (optimised)")

    added = [renamed(o) for o in optimised.origins if o.fate is Fate.REACHES_OUTPUT]
    shift = len(strict.timeline)
    records = [replace(r, sources=tuple(s + shift for s in r.sources)) for r in optimised.timeline]
    return replace(
        strict,
        origins=(*strict.origins, *added),
        primary=renamed(optimised.primary),
        timeline=(*strict.timeline, *records),
    )


def _evidence(
    subject: Subject, values: Mapping[str, Value], primary: Origin, repro: Path | None
) -> tuple[Picture | None, Path | None]:
    """A picture of the primary origin's tensor, and its repro if one is asked for."""
    try:
        with stage("second look at the origin"):
            found = subject.probe(values, primary.site)
    except ModelError as error:
        subject.notes[f"{primary.name} has no picture and no repro: {error}"] = None
        return None, None
    if repro is not None:
        _write_repro(repro, found, primary)
    outputs = [tensor for _, tensor in _numeric(found.outputs) if tensor.size]
    shown = next((x for x in outputs if has_nan_inf(x)), next(iter(outputs), None))
    names = subject.traced.axis_names.get(found.outputs[0][0], ())
    return None if shown is None else pool(shown, axis_names=names), repro


def _write_repro(folder: Path, found: Probed, primary: Origin) -> None:
    if found.node is None or found.node.op_type == "Constant":
        repros.write_stored_repro(folder, primary.name, found.outputs[0][1], primary.kind)
    else:
        inputs, outputs = ([value for _, value in side] for side in (found.inputs, found.outputs))
        repros.write_repro(folder, found.node, inputs, outputs)


def _numeric(pairs: list[tuple[str, Value]]) -> Iterator[tuple[str, Array]]:
    for name, value in pairs:
        if value is not None and is_numeric((tensor := as_tensor(value)).dtype):
            yield name, tensor
