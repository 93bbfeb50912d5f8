"""Running a command, which for the built-in example is done once for all visitors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from nanscope.assets.examples import is_example
from nanscope.engine.access import NO_FILE
from nanscope.engine.models.job import Job
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.tensors import Fetched, TensorSource

from .shared import SharedResults
from .work import Request

T = TypeVar("T")

_EXAMPLES = SharedResults(128)


def report_of(command: Any, request: Request) -> Any:
    """A command's report. Its source is this visitor's command, under this visitor's policy."""
    return replace(_call(command, request, command.run), source=command)


def tensors_of(
    source: TensorSource, at: Address, set_index: int, request: Request
) -> list[Fetched]:
    return _call(source, request, partial(source.tensors, at, set_index), at, set_index)


def _call(command: Any, request: Request, task: Callable[[], T], *arguments: object) -> T:
    job = getattr(command, "job", None)
    if not isinstance(job, Job) or not _reads_only_examples(command, job):
        return request.call(task)
    key = repr(replace(command, job=replace(job, policy=NO_FILE))), arguments
    return _EXAMPLES.get(key, partial(request.call, task), request.progress)


def _reads_only_examples(command: object, job: Job) -> bool:
    """Not for generated inputs, which may be of any size."""
    files = (job.model, getattr(command, "other", job.model), *job.inputs, *job.feeds.values())
    is_plain = job.provider == "cpu" and getattr(command, "expect", None) is None
    return is_plain and bool(job.inputs) and all(map(is_example, files))
