"""The commands run in this process, without the worker, and a backend by its provider."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.fix.command import FixCommand
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.execution import prepared
from nanscope.engine.execution.executors import OnnxRuntime, executor_for
from nanscope.engine.onnx.address import Address, Kind
from nanscope.engine.tensors.comparison import absolute_error


def trace(job, **options):
    return TraceCommand(job, **options).run()


def check(job, **options):
    return RunCommand(job, **options).run()


def diff(job, other, **options):
    return DiffCommand(job, other, **options).run()


def fix(job, **options):
    return FixCommand(job, **options).run()


def backend_for(provider, seed=0):
    return executor_for(provider, seed).backend()


def plain_run(model, values, provider, **options):
    return executor_for(provider).open(model, **options)(values)


def tensor_pair(job, other, name, set_index=0):
    """A's tensor, B's, and the size of their difference."""
    (pair,) = DiffCommand(job, other).tensors(Address(Kind.TENSOR, name, name), set_index)
    return pair.reference, pair.value, absolute_error(pair.value, pair.reference)


@dataclass(frozen=True)
class Spoilt(OnnxRuntime):
    """An executor whose optimised plain runs pass their outputs through `change`."""

    change: Callable = dict

    def open(self, model, *, optimise=True):
        honest = super().open(model, optimise=optimise)
        return (lambda values: self.change(honest(values))) if optimise else honest


def spoil_plain_runs(monkeypatch, change):
    monkeypatch.setattr(prepared, "executor_for", partial(Spoilt, change=change))
