"""The steps of a run: plain runs, each checked against a strict run of the reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...errors import ModelError, UsageError
from ...execution import activity
from ...execution.executors import OpenModel
from ...execution.prepared import PreparedJob, prepare
from ...execution.steps import Checked
from ...models.inputs import InputSet
from ...models.providers import Optimisation, ResourceError, plain_words
from ...models.signature import read_signature
from ...reports.model_outline import outline_of
from ...reports.sets import shown_steps, worst_of
from ...tensors.agreement import check_tolerance
from ...tensors.values import Value
from ...writing import atomic_write, check_target
from ..repro import check_repro_folder, write_repro
from .command import RunCommand
from .expected import match, read_expected
from .nodes import Evidence
from .one_set import Checker
from .optimisers import find_optimisers
from .report import RunReport
from .results import OptimiserFault, SetCheck
from .saving import save_outputs
from .text import expectation_lines, optimiser_lines
from .third_party import ThirdParty


def run(command: RunCommand) -> RunReport:
    """Run each input set plainly, check it against the reference, and write what was asked for."""
    tolerance, save, repro = check_tolerance(command.tolerance), command.save, command.repro
    if not command.check and (command.every_node or repro is not None):
        raise UsageError("--every-node and --repro need the check: leave out --no-check")
    if save is not None and Path(save).suffix.lower() != ".npz":
        raise UsageError(f"--save writes a .npz file, and {save} is not named like one")
    if repro is not None:
        check_repro_folder(repro)
    job = prepare(command.job)
    files = [] if job.model.path is None else [job.model.path]
    signature = read_signature(job.model.proto.graph)
    expected, notes = read_expected(command.expect, job.sets, signature, command.job.policy)
    if save is not None:
        answers = [file for one in expected if one for file in one.files]
        check_target(save, force=command.force, sources=[*files, *job.input_files, *answers])

    plain, refusal = _runs_as_possible(job)
    optimise = refusal is None
    checker = Checker(job.model, job.executor, tolerance, command.every_node, optimise, job.roles)
    checks = command.check
    if checks and job.executor.provider.is_reference:
        checks = False
        notes.append("the reference cannot check itself: use another provider, such as cpu")
    third_party = ThirdParty(job.model, job.executor, tolerance, optimise=optimise)
    # The outputs that test data holds are one run's. The user's are the last step's, as --save's.
    expected_step = 0 if command.expect is None else job.steps - 1
    whole = cache(lambda: job.executor.open(job.model, optimise=optimise))
    last_steps: list[SetCheck] = []  # of each set
    judged: list[tuple[SetCheck, Evidence | None]] = []

    def check(inputs: InputSet) -> Checked[SetCheck, Evidence | None]:
        index = len(judged)
        outputs = _plain_run(job, whole(), inputs) if inputs.step else plain[index]
        wanted = expected[index] if inputs.step == expected_step else None
        matched = wanted and match(wanted, job.model, inputs, outputs)
        result, evidence = (
            checker.check(inputs, outputs) if checks else (checker.describe(inputs, outputs), None)
        )
        result = third_party.compare(result, inputs, matched) if matched else result
        last_steps[index:] = [result]
        return Checked(_completed(result, refusal), outputs, evidence)

    def finish(result: SetCheck, evidence: Evidence | None) -> SetCheck:
        judged.append((result, evidence))
        return result

    outline = outline_of(job.model)

    def report(results: Sequence[SetCheck]) -> RunReport:
        return RunReport(
            sets=tuple(results),
            source=replace(command, shown_steps=shown_steps(results), optimise=optimise),
            outline=outline,
            signature=signature,
            cpu_nodes=job.cpu_nodes,
            warnings=job.warnings(notes, results),
            provenance=job.provenance(files),
        )

    favoured = expected_step if any(expected) else job.steps - 1
    results, _ = job.each_set(check, report, finish=finish, favoured=favoured)

    written = []
    activity.checkpoint(lambda: None)  # no report so far knows what is written from here on
    if repro is not None:  # first, while its folder is empty: --save may write there too
        if evidence := _worst_evidence(judged):
            write_repro(repro, evidence.node, evidence.inputs, evidence.expected)
            written.append(f"Wrote {evidence.node!r} to {repro}, with the reference's outputs.")
        else:
            alone = " by itself" * any(result.divergences for result in results)
            notes.append(f"no node diverges{alone}, so no repro was written to {repro}")
    if save is not None:
        with atomic_write(save, force=command.force) as scratch:
            which = " of the last step" * (job.steps > 1)
            written.append(f"Saved {save_outputs(scratch, last_steps)}{which} in {save}.")
    return replace(report(results), written=tuple(written))


def _completed(result: SetCheck, refusal: OptimiserFault | None) -> SetCheck:
    """A result with what is said of a model that runs only unoptimised, and of the expected."""
    lines = [*(optimiser_lines(refusal) if refusal else ()), *expectation_lines(result)]
    explanations = (*lines, *result.explanations)
    return replace(result, optimiser=refusal or result.optimiser, explanations=explanations)


def _runs_as_possible(job: PreparedJob) -> tuple[list[dict[str, Value]], OptimiserFault | None]:
    """The outputs for each set, and the fault if they could be had only without optimisation."""
    try:
        return _plain_runs(job), None
    except ModelError as error:
        if isinstance(error, ResourceError) or job.executor.provider.is_reference:
            raise
        try:
            outputs = _plain_runs(job, optimise=False)
        except ModelError:
            raise error from error.__cause__
        with activity.stage("search for the cause"):
            trial = replace(job, executor=replace(job.executor))
            fault = find_optimisers(lambda chosen: bool(_plain_runs(trial, optimise=chosen)))
        if fault is None:
            raise
        return outputs, replace(fault, failure=plain_words(error.__cause__ or error))


def _plain_runs(
    job: PreparedJob, *, optimise: bool | Optimisation = True
) -> list[dict[str, Value]]:
    """The outputs for each set.

    One session serves all sets, and is gone before the reference needs the memory.
    """
    with activity.stage("reference run" if job.executor.provider.is_reference else "plain run"):
        whole = job.executor.open(job.model, optimise=optimise)
        return [_plain_run(job, whole, one) for one in job.sets]


def _plain_run(job: PreparedJob, whole: OpenModel, inputs: InputSet) -> dict[str, Value]:
    try:
        with activity.stage("reference run" if job.executor.provider.is_reference else "plain run"):
            return whole(inputs.values)
    except ResourceError:
        raise
    except ModelError as error:
        place = f"{inputs.place}: " if job.sets[1:] or inputs.step else ""
        raise ModelError(inputs.with_advice(f"{place}{_failed_node(job, error)}{error}")) from error


def _failed_node(job: PreparedJob, error: ModelError) -> str:
    """onnxruntime's message has the node's name, but not its module."""
    for node in (node for graph in job.model.graph.walk() for node in graph.nodes):
        if f"Name:'{node.name}'" in str(error) and node.address.label != node.name:
            return f"node {node!r} failed: "
    return ""


def _worst_evidence(judged: Sequence[tuple[SetCheck, Evidence | None]]) -> Evidence | None:
    candidates = [result for result, evidence in judged if evidence is not None]
    worst = worst_of(candidates) if candidates else None
    return next((evidence for result, evidence in judged if result is worst), None)
