"""The traces of the built-in examples, which are the same for every visitor."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from nanscope.assets.examples import EXAMPLES, FOLDER
from nanscope.engine.access import NO_FILE
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.models.job import Job

T = TypeVar("T")

_POLICY = NO_FILE.also(FOLDER)
_JOBS = [Job(one.path, inputs=(one.inputs,), policy=_POLICY) for one in EXAMPLES if one.inputs]


def as_shared(task: Callable[[], T]) -> tuple[Hashable, Callable[[], T]] | None:
    """If a task only traces an example as it ships: its key, and itself with nobody's rights."""
    method, arguments = (task.func, task.args) if isinstance(task, partial) else (task, ())
    command = getattr(method, "__self__", None)
    if not isinstance(command, TraceCommand) or getattr(task, "keywords", None):
        return None
    for job in _JOBS:
        same = TraceCommand(job, command.as_dtype)
        if replace(command, job=replace(command.job, policy=_POLICY)) == same:
            key = (str(job.model), command.as_dtype, method.__name__, arguments)
            return key, partial(getattr(same, method.__name__), *arguments)
    return None
