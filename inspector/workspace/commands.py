"""The command of each tab. A function's parameters are the workspace's settings that it needs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.fix.command import FixCommand
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.errors import UsageError
from nanscope.engine.files.reading import is_onnx_model
from nanscope.engine.models.job import Job, ModelSource

_Files = tuple[Path, ...]


class Pair(NamedTuple):
    """What Compare compares: two tensor files if those are open, or else the two models."""

    a: ModelSource | None
    b: ModelSource | None
    of_models: bool


def pair_of(job: Job, other: ModelSource | None, files: _Files, swapped: bool) -> Pair:
    of_models = not files or any(is_onnx_model(path, policy=job.policy) for path in files)
    a, b = (job.model, other) if of_models else (*files, None)[:2]
    # The other tabs show the float16 example, but its float32 twin is the reference.
    are_twins = (a, b) == (TRANSFORMER_FP16.path, TRANSFORMER_FP32.path)
    return Pair(b, a, of_models) if are_twins != swapped else Pair(a, b, of_models)


def trace_command(job: Job, as_dtype: str) -> TraceCommand:
    return TraceCommand(job, as_dtype or None)


def run_command(job: Job, every_node: bool, expect: object) -> RunCommand:
    return RunCommand(job, every_node=every_node, expect=expect)


def diff_command(
    job: Job, other: ModelSource | None, compared: _Files, swapped: bool, tolerance: float | None
) -> DiffCommand | None:
    """None until there are two sides."""
    a, b, of_models = pair_of(job, other, compared, swapped)
    if a is None or b is None:
        return None
    return DiffCommand(
        replace(job, model=a) if of_models else Job(a, policy=job.policy), b, tolerance
    )


def repair_command(
    job: Job, other: ModelSource | None, compared: _Files, swapped: bool, fix_tolerance: float
) -> FixCommand:
    """A repair of the side that is shown as B, the quantised copy of A."""
    a, b, of_models = pair_of(job, other, compared, swapped)
    if a is None or not of_models:
        raise UsageError("Open a model as A first.")
    return FixCommand(replace(job, model=a), tolerance=fix_tolerance, quantised=b)


def fix_command(
    job: Job,
    other: ModelSource | None,
    compared: _Files,
    swapped: bool,
    fix_tolerance: float,
    margin: float,
) -> FixCommand:
    """A fix for float16 of the side that is shown as A."""
    repair = repair_command(job, other, compared, swapped, fix_tolerance)
    return replace(repair, margin=margin, quantised=None)


def typed_dims(text: str) -> dict[str, int]:
    """The named dimensions in 'batch=2, sequence=64'."""
    dims = {}
    for item in filter(str.strip, text.split(",")):
        name, _, size = (part.strip() for part in item.rpartition("="))
        if not (name and size.isdecimal() and len(size) < 19):
            raise UsageError(f"{item.strip()!r} is not a dimension: write batch=2, sequence=64")
        dims[name] = int(size)
    return dims
