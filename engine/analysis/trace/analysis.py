"""The steps of a trace: for each input set a tracked strict run, a plain run, and any forecast."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import ModelError, UsageError
from ...execution.activity import stage
from ...execution.prepared import on_inputs, prepare, unjudged_warnings
from ...execution.steps import Checked
from ...models.inputs import InputSet
from ...models.job import Job
from ...models.next_command import fix_command
from ...onnx.address import Address, Kind
from ...reports.model_outline import outline_of
from ...reports.sets import shown_steps
from ...reports.tensors import Fetched
from ...tensors.detection import has_nan_inf
from ...tensors.dtypes import is_numeric
from ...tensors.picture import Picture
from ...tensors.pooling import pool
from ...tensors.values import Value, count_bad, holds_values
from ...wording import counted
from .. import repro as repros
from . import precision
from .command import TraceCommand
from .damage import as_tensor
from .forecast import forecast
from .graphs import StepValues, TracedGraphs
from .report import TraceReport
from .results import Fate, Origin, SetTrace
from .tracker import TrackedRun

FORECAST_DTYPES = ("float16", "bfloat16")
_SMALL_RUN = 1 << 22  # values in all tensors together


def trace(command: TraceCommand) -> TraceReport:
    """Trace each input set, and take a second look at the worst one's primary origin."""
    if command.as_dtype not in (None, *FORECAST_DTYPES):
        raise UsageError(f"cannot forecast {command.as_dtype!r}: use float16 or bfloat16")
    if command.repro is not None:
        repros.check_repro_folder(command.repro)
    job = prepare(command.job)
    with TracedGraphs(job, command.as_dtype) as graphs:
        report = partial(_report, command, graphs)
        sets, inputs = job.each_set(partial(_trace_step, graphs, command.as_dtype), report)
        picture, written = None, None
        if (primary := sets[sets.worst_index].primary) is not None:
            picture, written = _evidence(graphs, inputs.values, primary, command.repro)
        elif command.repro is not None:
            graphs.notes.append("no repro was written, since there is no primary origin")
    return replace(report(sets), outline=outline_of(graphs.traced), picture=picture, repro=written)


def _report(command: TraceCommand, graphs: TracedGraphs, sets: Sequence[SetTrace]) -> TraceReport:
    job = graphs.job
    return TraceReport(
        sets=tuple(sets),
        source=replace(command, shown_steps=shown_steps(sets)),
        picture=None,
        repro=None,
        next_command=fix_command(_without_empty_sets(command.job, job.sets)),
        lists_all=command.lists_all,
        cpu_nodes=job.cpu_nodes,
        warnings=job.warnings(graphs.notes, sets),
        provenance=job.provenance([job.model.label]),
    )


def tensors_at(command: TraceCommand, address: Address, set_index: int) -> list[Fetched]:
    """The numeric tensors of one step, computed again."""
    job = prepare(command.job)
    with TracedGraphs(job, command.as_dtype) as graphs, stage("strict run"):
        inputs = job.inputs_at(set_index, command.shown_steps, graphs.strict_run)
        found = graphs.values_at(inputs.values, address)
        # Copied, since a weight may be a map of a file that is about to be removed.
        return [replace(one, value=np.array(one.value)) for one in _numeric(graphs, found)]


def _trace_step(
    graphs: TracedGraphs, as_dtype: str | None, given: InputSet
) -> Checked[SetTrace, InputSet]:
    """One run's trace. What it carries on is the strict run's, which a plain run might hide."""
    model, executor, roles = graphs.job.model, graphs.job.executor, graphs.job.roles
    with stage("strict run"):
        tracked = graphs.track(given.values)
    strict = tracked.outputs
    tracked = replace(tracked, outputs=roles.judged(strict))
    warnings = unjudged_warnings(roles, strict)
    plain_run_finite = outputs = None
    try:
        with stage("plain run"):
            outputs = roles.judged(graphs.plain_run(given.values))
        plain_run_finite = not count_bad(outputs.values()).has_issues
        is_explained = any(origin.fate is Fate.REACHES_OUTPUT for origin in tracked.origins)
        # A strict run that stopped early does not show that the optimiser is to blame.
        if not (plain_run_finite or is_explained or tracked.failure):
            with stage("strict run of the optimised graph"):
                tracked = _joined(tracked, graphs.track(given.values, optimised=True))
    except ModelError as error:
        if plain_run_finite is not None:
            warnings.append(f"the optimised graph could not be stepped: {error}")
        elif tracked.failure is None:
            warnings.append(given.with_advice(f"there was no plain run to compare with: {error}"))
    outlook = None
    if as_dtype is not None:
        if doubles := {
            r.address.key for r in tracked.timeline if r.op_type and r.dtype == "float64"
        }:
            warnings.append(
                f"the forecast does not cover {counted(len(doubles), 'float64 node')}, "
                "since converters leave those as they are"
            )
        with stage("float32 run"):
            outlook = forecast(model, given.values, executor.backend(), as_dtype)
    if precision.is_narrow(tracked) and not any(r.address.optimised for r in tracked.timeline):
        at_hand = outputs if _is_float32_run(graphs, tracked, as_dtype) else None
        tracked = precision.with_rounding_faults(
            tracked, given.values, graphs.unrounded, executor.backend, at_hand, roles.state
        )
    primary = tracked.primary
    is_input = primary is not None and primary.kind is Kind.INPUT
    if given.step and primary and is_input and primary.name in roles.carried.values():
        warnings.append(
            f"{primary.name!r} is carried state, which an earlier step spoilt: "
            "trace without --outputs to see where"
        )
    origins = {o.id: replace(o, outputs=tuple(roles.leading(o.outputs))) for o in tracked.origins}
    result = SetTrace(
        origins=tuple(origins.values()),
        primary=primary and origins.get(primary.id, primary),
        timeline=tracked.timeline,
        plain_run_finite=plain_run_finite,
        failure=tracked.failure and given.with_advice(tracked.failure),
        forecast=outlook,
        # A detector that finds nothing has empty outputs, and yet its nodes were checked.
        has_data=holds_values(tracked.outputs.values())
        or all(holds_values([x]) for x in given.present),
        warnings=(*tracked.warnings, *warnings),
    )
    return Checked(on_inputs(given, result), strict, given)


def _is_float32_run(graphs: TracedGraphs, tracked: TrackedRun, as_dtype: str | None) -> bool:
    """Whether the plain run can stand for a float32 run, to spare a large model a second one.

    On x86 it computes float16 in float32, but still rounds around the few float16 kernels it has.
    """
    if sum(record.counts.total_elements for record in tracked.timeline) < _SMALL_RUN:
        return False
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    is_wide = is_x86 and not graphs.job.executor.provider.is_accelerator
    # A normalisation magnifies the rounding of its input, which the plain run would share.
    has_kernel = any("LayerNormalization" in (record.op_type or "") for record in tracked.timeline)
    return as_dtype is not None or (is_wide and not has_kernel)


def _without_empty_sets(job: Job, sets: Sequence[InputSet]) -> Job:
    """A fix fails on a set that it cannot check."""
    empty = {one.label for one in sets if one.is_empty}
    return replace(job, inputs=tuple(x for x in job.inputs if str(x) not in empty))


def _joined(strict: TrackedRun, optimised: TrackedRun) -> TrackedRun:
    """The strict run's findings, then those of the optimised graph that explain the plain run."""
    if optimised.primary is None or optimised.primary.fate is not Fate.REACHES_OUTPUT:
        return strict

    def renamed(origin: Origin) -> Origin:
        return replace(origin, id=f"{origin.id} (optimised)")

    added = [renamed(o) for o in optimised.origins if o.fate is Fate.REACHES_OUTPUT]
    shift = len(strict.timeline)
    records = [
        replace(r, sources=tuple(one + shift for one in r.sources)) for r in optimised.timeline
    ]
    return replace(
        strict,
        origins=(*strict.origins, *added),
        primary=renamed(optimised.primary),
        timeline=(*strict.timeline, *records),
    )


def _evidence(
    graphs: TracedGraphs, values: Mapping[str, Value], primary: Origin, repro: Path | None
) -> tuple[Picture | None, Path | None]:
    """A picture of the primary origin's tensor, and its repro if one is asked for."""
    try:
        with stage("second look at the origin"):
            found = graphs.values_at(values, primary.address)
    except ModelError as error:
        graphs.notes.append(f"{primary.address.label} has no picture and no repro: {error}")
        return None, None
    own = [one for one in _numeric(graphs, replace(found, inputs=())) if holds_values([one.value])]
    shown = next((one for one in own if has_nan_inf(one.value)), next(iter(own), None))
    if repro is not None and found.node is not None:
        inputs, outputs = ([value for _, value in side] for side in (found.inputs, found.outputs))
        repros.write_repro(repro, found.node, inputs, outputs)
    elif repro is not None:
        stored = shown.value if shown and found.outputs[1:] else found.outputs[0][1]
        repros.write_stored_repro(repro, primary.name, stored, primary.kind)
    return pool(shown.value, axis_names=shown.axis_names) if shown else None, repro


def _numeric(graphs: TracedGraphs, found: StepValues) -> Iterator[Fetched]:
    for is_input, named in ((False, found.outputs), (True, [*found.inputs, *found.learnt])):
        for name, value in named:
            if value is not None and is_numeric((tensor := as_tensor(value)).dtype):
                axes = graphs.traced.axis_names.get(name, ())
                yield Fetched(name, tensor, is_input=is_input, axis_names=axes)
