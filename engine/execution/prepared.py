"""A job made ready: the start of every command that runs a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..models.choosing import resolve_provider
from ..models.inputs import InputSet, input_sets
from ..models.job import Job
from ..onnx.model import Model, load_model
from ..reports.base import Provenance
from ..reports.sets import NodeFinding, SetResult
from ..wording import counted, some
from .executors import Executor, executor_for

S = TypeVar("S", bound=SetResult)


@dataclass(frozen=True)
class PreparedJob:
    """The loaded model, the executor that was asked for, and the checked input sets."""

    model: Model
    executor: Executor
    sets: Sequence[InputSet]

    @property
    def input_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(file for one in self.sets for file in one.files))

    @property
    def cpu_nodes(self) -> tuple[NodeFinding, ...]:
        """The nodes that the provider has left to the CPU, in any run so far."""
        return tuple(self.executor.cpu_nodes.values())

    def provenance(self, files: Iterable[object]) -> Provenance:
        """The record for a report on these model files. Make it after the work."""
        return Provenance(
            files=tuple(map(str, files)),
            input_files=self.input_files,
            provider=self.executor.provider.name,
            gpu=self.executor.provider.gpu,
            seed=self.executor.seed,
        )

    def warnings(self, notes: Iterable[str], results: Sequence[SetResult]) -> tuple[str, ...]:
        """A report's warnings, each once. One that holds for only some sets says for which."""
        found = [*self.executor.provider.notes, *self._placement_warnings(), *notes]
        for one in results:
            for warning in one.warnings:
                is_clear = one.label in warning or all(warning in r.warnings for r in results)
                found.append(warning if is_clear else f"{one.label}: {warning}")
        return tuple(dict.fromkeys(found))

    def _placement_warnings(self) -> Iterator[str]:
        provider, names = self.executor.provider.name, [n.address.label for n in self.cpu_nodes]
        if names and not self.executor.own_nodes:
            yield f"no node ran on {provider}, so this says nothing of it: all fell to the CPU"
        elif names:
            yield f"{counted(len(names), 'node')} fell from {provider} to the CPU: {some(names, 3)}"


def prepare(job: Job) -> PreparedJob:
    """Load and check all that a job names, so that a mistake is reported before any run."""
    model = load_model(job.model, job.policy)
    executor = executor_for(resolve_provider(job.provider, tf32=job.tf32), job.seed)
    return PreparedJob(model, executor, input_sets(model, job))


def on_inputs(inputs: InputSet, result: S) -> S:
    """An analysis's result, with what is known of the input set that gave it."""
    which = ["the inputs are"] if inputs.is_empty else [f"input {x!r} is" for x in inputs.empty]
    empty = [f"{subject} empty, so nothing was checked on data from there" for subject in which]
    return replace(
        result,
        label=inputs.label,
        generated_inputs=inputs.generated,
        has_empty_inputs=inputs.is_empty,
        warnings=(*inputs.warnings, *result.warnings, *empty),
    )
