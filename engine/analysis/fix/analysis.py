"""The steps of a fix: calibrate in float32, convert, verify, and only then write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...execution import activity
from ...execution.prepared import on_inputs, prepare
from ...models.inputs import InputSet
from ...onnx.model import Model
from ...quantities import as_margin, as_tolerance
from ...wording import counted, some
from .acceptance import MissingKernel, PlainRunDiffers, pass_checker, pass_plain_runs
from .command import FixCommand
from .output import Destination, Draft, model_files, model_size, weight_bytes
from .report import FixReport
from .results import Ground, SetVerification
from .search import PrecisionSearch, calibrate
from .verification import Unfixable, Verifier

_ENOUGH_SETS = 3
_ENOUGH_SAMPLES = 16
_COMFORTABLE_SHARE = 0.5


def fix(command: FixCommand) -> FixReport:
    """Make the mixed-precision model. A failure to find one is a verdict, not an error."""
    tolerance, margin = as_tolerance(command.tolerance), as_margin(command.margin)
    job = prepare(command.job)
    model, sets, files = job.model, job.sets, model_files(job.model)
    output = None if command.output is None else Path(command.output)
    destination = Destination(output, command.force, [*files, *job.input_files])
    destination.check(weight_bytes(model) // 2)
    verifier = Verifier(job, tolerance)
    report = partial(
        FixReport,
        tolerance=tolerance,
        margin=margin,
        generated_inputs=tuple(dict.fromkeys(name for s in sets for name in s.generated)),
    )
    search: PrecisionSearch | None = None
    notes: list[str] = []
    # A fix may fail before any set has a result, and the inputs' warnings hold all the same.
    untried = [on_inputs(one, SetVerification(relative_error=0, problem=None)) for one in sets]

    def so_far() -> FixReport:
        result = report(
            cpu_nodes=job.cpu_nodes,
            warnings=job.warnings([*notes, *verifier.backend.notes], untried),
            provenance=job.provenance(files),
        )
        return result if search is None else _with_plan(result, search)

    try:
        search = PrecisionSearch(calibrate(job, verifier), verifier, margin)
        on_attempt = partial(activity.checkpoint, so_far)
        draft, notes = _first_accepted(model, search, verifier, destination, on_attempt)
    except Unfixable as failure:
        return replace(so_far(), failure=str(failure), failed_step=failure.step)
    notes += [*_about_inputs(sets), *_about_result(search)]
    content = draft.source if output is None and isinstance(draft.source, bytes) else None
    sizes = (model_size(model), draft.size)
    return replace(so_far(), output=destination.path, sizes=sizes, content=content)


def _with_plan(report: FixReport, search: PrecisionSearch) -> FixReport:
    return replace(
        report,
        kept=search.kept,
        sets=tuple(outcome.result for outcome in search.outcomes),
        lifted=search.planner.lifting,
        widened=search.widened,
        converted=len(search.converted),
        peaks=search.peaks,
        trial=search.trial,
    )


def _first_accepted(
    source: Model,
    search: PrecisionSearch,
    verifier: Verifier,
    destination: Destination,
    on_attempt: Callable[[], None],
) -> tuple[Draft, list[str]]:
    while True:
        on_attempt()
        converted = search.verified_model(on_attempt)
        try:
            with activity.stage("check of the new model"), destination.drafting(converted) as draft:
                notes = pass_checker(draft, source) + pass_plain_runs(draft, search, verifier)
                activity.checkpoint(lambda: None)  # the model is about to be written
        except MissingKernel as missing:
            if not search.keep_operator(missing.op_type):
                raise
        except PlainRunDiffers as plain:
            search.repair_plain_run(plain.outcome, only_finite=plain.only_finite)
        else:
            return draft, notes


def _about_inputs(sets: Sequence[InputSet]) -> list[str]:
    generated = some(list(dict.fromkeys(name for inputs in sets for name in inputs.generated)))
    if generated:
        return [
            f"the calibration used generated inputs ({generated}), and real ones may reach far "
            "larger values: give it real ones"
        ]
    if len(sets) >= _ENOUGH_SETS and sum(map(_samples, sets)) >= _ENOUGH_SAMPLES:
        return []
    return [
        f"the calibration inputs are few ({counted(len(sets), 'set')}), and only the margin covers "
        "others: add more, and odder, input sets"
    ]


def _samples(inputs: InputSet) -> int:
    """The size of the batch, taken to be the first axis of the inputs that have several."""
    tensors = [value for value in inputs.values.values() if isinstance(value, np.ndarray)]
    return min((len(tensor) for tensor in tensors if tensor.ndim > 1), default=1)


def _about_result(search: PrecisionSearch) -> list[str]:
    notes = []
    planner = search.planner
    if not search.converted:
        notes.append("no node is float16 in the new model, so it gains nothing over float32")
    if skipped := [planner.nodes[key] for key in planner.precisions if key not in planner.records]:
        notes.append(
            f"no input ran {counted(len(skipped), 'node')}, such as {skipped[0]!r}: "
            "unchecked, and not converted"
        )
    if (excess := max(outcome.excess for outcome in search.outcomes)) > _COMFORTABLE_SHARE:
        notes.append(
            f"these inputs use {excess:.0%} of the error allowed, so others may pass it: "
            "a smaller tolerance leaves more room"
        )
    if (missed := search.missed) is not None:
        notes.append(
            f"no mix that was tried holds on {missed.baseline.inputs.label} ({missed.problem}): "
            "check the new model on more real inputs"
        )
    chains = [kept for kept in search.kept if kept.ground is Ground.INTEGERS]
    if planner.lifting and chains:
        notes.append(
            "the source has already rounded any constants that lead to "
            f"{chains[-1].address.label}, a cast to integers, and lifting cannot undo that: "
            "fix the float32 original if you have it"
        )
    if search.is_random:
        notes.append(
            "the model has random nodes: the check holds for one draw, the same in both runs"
        )
    for node, kind in (
        (search.calibration.first_nan, "NaN"),
        (search.calibration.first_inf, "Inf"),
    ):
        if node is not None:
            notes.append(
                f"{node!r} gives {kind} in float32 too, though no output shows it: "
                "`nanscope trace` tells whether that does harm"
            )
    if retyped := search.retyped_inputs:
        notes.append(
            f"{counted(len(retyped), 'weight')} that the source also lists as inputs, such as "
            f"{retyped[0]!r}, changed type: one that an input set feeds keeps it"
        )
    return notes
