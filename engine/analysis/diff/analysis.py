"""The start of a diff: two models on the same inputs, or two sets of tensors name by name."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from ...access import PathLike
from ...errors import UsageError
from ...execution import activity
from ...files.reading import is_onnx_model, open_tensors
from ...models.job import Job
from ...models.next_command import fix_command
from ...reports.base import Provenance
from ...reports.sets import shown_steps
from ...tensors.agreement import check_tolerance
from .command import DiffCommand
from .files import FilePair, diff_files
from .report import DiffReport
from .results import SetDiff


def diff(command: DiffCommand) -> DiffReport:
    """Compare B with A, whether they are models or sets of tensors."""
    job, other, tolerance = command.job, command.other, check_tolerance(command.tolerance)
    files = tuple(os.fspath(source) for source in (job.model, other) if _is_path(source))
    labels = _label(job.model, "A"), _label(other, "B")
    if not are_models(job, other):
        if job.inputs or job.feeds or job.dims:
            raise UsageError(f"{labels[0]} holds tensors, not a model, so it takes no inputs")
        if job.outputs or job.carry or job.steps is not None:
            raise UsageError(f"{labels[0]} holds tensors, not a model: it has no outputs or steps")
        with activity.stage("comparison of the tensors"):
            result = diff_files(file_pair(job, other), tolerance)
        return DiffReport(
            labels=labels,
            of_models=False,
            sets=(result,),
            source=command,
            warnings=result.warnings,
            provenance=Provenance(files=files),
        )
    # Comparing tensor files needs neither onnx nor onnxruntime.
    from ...reports.model_outline import outline_of
    from ..pairing.pair import load_pair
    from .models import diff_models

    pair = load_pair(job, other)
    next_command = ""
    if pair.can_be_repaired and _is_path(other):
        accepted = () if tolerance is None else ("--tolerance", str(tolerance))
        next_command = fix_command(job, "--quantised", os.fspath(other), *accepted)

    def report(results: Sequence[SetDiff]) -> DiffReport:
        warnings = [*pair.boundary.warnings, *pair.backend.notes]
        if pair.has_random_nodes:
            warnings.append("the random nodes of both models were given the same draws")
        return DiffReport(
            labels=labels,
            of_models=True,
            can_be_repaired=pair.can_be_repaired,
            next_command=next_command,
            sets=tuple(results),
            source=replace(command, shown_steps=shown_steps(results)),
            cpu_nodes=pair.job.cpu_nodes,
            warnings=pair.job.warnings(warnings, results),
            provenance=pair.job.provenance(files),
        )

    outline = outline_of(pair.a.model, pair.a.graph, pair.a.within)
    return replace(report(diff_models(pair, tolerance, report)), outline=outline)


def file_pair(job: Job, other: Any) -> FilePair:
    """Open both sides of a diff of tensors."""
    first: Any = job.model
    return FilePair(first, other, job.policy)


def are_models(job: Job, other: Any) -> bool:
    """True for two models and false for two sets of tensors; one of each is an error."""
    first, second = (
        is_onnx_model(source, policy=job.policy)
        if _is_path(source)
        else not isinstance(source, Mapping)
        for source in (job.model, other)
    )
    if first != second:
        model, tensors = (job.model, other) if first else (other, job.model)
        if _is_path(tensors):
            open_tensors(tensors, policy=job.policy)  # it may be missing, or damaged
        raise UsageError(
            f"{_label(model, 'one')} is a model, but {_label(tensors, 'the other')} holds "
            "tensors: compare two models, or two tensor files"
        )
    return first


def _is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def _label(source: Any, otherwise: str) -> str:
    return os.fspath(source) if _is_path(source) else otherwise
