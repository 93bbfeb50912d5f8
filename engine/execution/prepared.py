"""A job made ready: the start of every command that runs a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..models.carrying import Carrier, carrier_for
from ..models.choosing import resolve_provider
from ..models.inputs import InputSet, input_sets
from ..models.job import Job
from ..models.outputs import OutputRoles, is_cache, output_roles
from ..models.signature import read_signature
from ..onnx.model import Model, load_model
from ..reports.base import Provenance
from ..reports.sets import FEW_SETS, NodeFinding, SetResult, SetResults, SetsReport
from ..tensors.values import Value, count_bad
from ..wording import counted, some
from .activity import checkpoint
from .executors import Executor, executor_for
from .steps import Checked, StepLog, run_steps

S = TypeVar("S", bound=SetResult)
T = TypeVar("T")


@dataclass(frozen=True)
class PreparedJob:
    """The loaded model, the executor that was asked for, and the checked input sets."""

    model: Model
    executor: Executor
    sets: Sequence[InputSet]
    roles: OutputRoles = field(default_factory=OutputRoles)
    carrier: Carrier | None = None  # with `--steps`
    steps: int = 1

    def each_set(
        self,
        check: Callable[[InputSet], Checked[S, T]],
        report: Callable[[Sequence[S]], SetsReport[S]],
        *,
        finish: Callable[[S, T], S] = lambda result, _: result,
        favoured: int | None = None,
    ) -> tuple[SetResults[S], T]:
        """Check every set at every step. Gives a result for each set, and the worst one's evidence.

        `finish` completes the step that stands for a set. `report` words the results so far, in
        case time runs out.
        """
        results, worst = SetResults[S](), list[T]()
        log = StepLog[S, T](self.steps, favoured)

        def so_far(*unfinished: S) -> SetsReport[S]:
            done = [*results, *unfinished]
            return replace(report(done), sets_left=len(self.sets) - len(done))

        def on_step() -> None:
            checkpoint(lambda: so_far(log.outcome[0]), skippable=True)

        for inputs in self.sets:
            if self.carrier is None:
                result, _, evidence = check(inputs)
            else:
                log = StepLog[S, T](self.steps, favoured)
                result, evidence = run_steps(self.carrier, log, inputs, check, on_step)
            if results.add(finish(result, evidence)):
                worst = [evidence]
            if len(results) < len(self.sets):
                checkpoint(so_far, skippable=results[-1].verdict.is_good or len(results) > FEW_SETS)
        return results, worst[0]

    def inputs_at(
        self, index: int, shown: Sequence[int], run: Callable[[InputSet], Mapping[str, Value]]
    ) -> InputSet:
        """A set's inputs at the step that a report shows, by running the earlier ones again."""
        inputs = self.sets[index]
        while self.carrier and index < len(shown) and inputs.step < shown[index]:
            inputs = self.carrier.following(inputs, run(inputs))
        return inputs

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
        if (
            self.carrier
            and not self.carrier.tokens
            and any(map(is_cache, self.roles.carried.values()))
        ):
            found.append("no token ids and logits were found, so each step got the same input")
        found += self.carrier.forgotten() if self.carrier else ()
        labels: dict[str, list[str]] = {}
        for one in results:
            for warning in dict.fromkeys(one.warnings):
                labels.setdefault(warning, []).append(one.label)
        for warning, where in labels.items():
            is_clear = len(where) == len(results) or all(label in warning for label in where)
            found.append(warning if is_clear else f"{some(where, 3)}: {warning}")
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
    return with_roles(PreparedJob(model, executor, input_sets(model, job)), job)


def with_roles(prepared: PreparedJob, job: Job) -> PreparedJob:
    """The job, knowing which of its model's outputs are judged and which are carried."""
    signature = read_signature(prepared.model.proto.graph)
    roles = output_roles(signature, job.outputs, job.carry)
    if job.steps is None:
        return replace(prepared, roles=roles)
    carrier = carrier_for(signature, roles)
    roles = replace(roles, logits=carrier.logits or roles.logits)
    return replace(prepared, roles=roles, carrier=carrier, steps=int(job.steps))


def unjudged_warnings(roles: OutputRoles, outputs: Mapping[str, Value]) -> list[str]:
    """A word on any NaN or Inf in the outputs that `--outputs` leaves out."""
    left_out = (name for name in outputs if not roles.is_judged(name))
    bad = some([repr(name) for name in left_out if count_bad([outputs[name]]).has_issues], 3)
    return [f"there is NaN or Inf in {bad}, which --outputs leaves out"] * bool(bad)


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
