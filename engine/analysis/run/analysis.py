"""The steps of a run: plain runs, each checked against a strict run of the reference."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ...errors import ModelError, UsageError
from ...execution import activity
from ...execution.prepared import PreparedJob, prepare
from ...models.providers import ResourceError
from ...models.signature import read_signature
from ...reports.sets import worst_of
from ...tensors.agreement import check_tolerance
from ...tensors.values import Value
from ...writing import atomic_write, check_target
from ..repro import check_repro_folder, write_repro
from .command import RunCommand
from .nodes import Evidence
from .one_set import Checker
from .report import RunReport
from .results import SetCheck
from .saving import save_outputs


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
    if save is not None:
        check_target(save, force=command.force, sources=[*files, *job.input_files])

    plain = _plain_runs(job)
    checker = Checker(job.model, job.executor, tolerance, command.every_node)
    checks, notes = command.check, []
    if checks and job.executor.provider.is_reference:
        checks = False
        notes.append("the reference cannot check itself: use another provider, such as cpu")
    judged = [
        checker.check(inputs, outputs) if checks else (checker.describe(inputs, outputs), None)
        for inputs, outputs in zip(job.sets, plain, strict=True)
    ]
    results = tuple(result for result, _ in judged)

    written = []
    if repro is not None:  # first, while its folder is empty: --save may write there too
        if evidence := _worst_evidence(judged):
            write_repro(repro, evidence.node, evidence.inputs, evidence.expected)
            written.append(f"Wrote {evidence.node!r} to {repro}, with the reference's outputs.")
        else:
            notes.append(f"no node diverges, so no repro was written to {repro}")
    if save is not None:
        with atomic_write(save, force=command.force) as scratch:
            written.append(f"Saved {save_outputs(scratch, results)} in {save}.")
    return RunReport(
        sets=results,
        source=command,
        signature=read_signature(job.model.proto.graph),
        cpu_nodes=job.cpu_nodes,
        written=tuple(written),
        warnings=job.warnings(notes, results),
        provenance=job.provenance(files),
    )


def _plain_runs(job: PreparedJob) -> list[dict[str, Value]]:
    """The outputs for each set.

    One session serves all sets, and is gone before the reference needs the memory.
    """
    outputs = []
    with activity.stage("reference run" if job.executor.provider.is_reference else "plain run"):
        whole = job.executor.open(job.model)
        for one in job.sets:
            try:
                outputs.append(whole(one.values))
            except ResourceError:
                raise
            except ModelError as error:
                label = f"{one.label}: " if len(job.sets) > 1 else ""
                raise ModelError(
                    one.with_advice(f"{label}{_failed_node(job, error)}{error}")
                ) from error
    return outputs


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
