"""`nanscope run`: a plain run, checked against a strict run of the reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from nanscope.engine.access import PathLike
from nanscope.engine.analysis.repro import check_repro_folder, write_repro
from nanscope.engine.analysis.run.nodes import Evidence
from nanscope.engine.analysis.run.one_set import Checker
from nanscope.engine.analysis.run.plain import run_all
from nanscope.engine.analysis.run.results import RunReport, SetResult, worst_of
from nanscope.engine.analysis.run.saving import save_outputs
from nanscope.engine.errors import UsageError
from nanscope.engine.models.inputs import input_sets
from nanscope.engine.models.job import Job
from nanscope.engine.models.providers import resolve_provider
from nanscope.engine.models.signature import read_signature
from nanscope.engine.onnx.model import load_model
from nanscope.engine.reports.base import Provenance
from nanscope.engine.tensors.agreement import check_tolerance
from nanscope.engine.writing import atomic_write, check_target


def check(
    job: Job,
    *,
    check: bool = True,
    every_node: bool = False,
    tolerance: float | None = None,
    tf32: bool = False,
    save: PathLike | None = None,
    repro: PathLike | None = None,
    force: bool = False,
) -> RunReport:
    tolerance = check_tolerance(tolerance)
    if not check and (every_node or repro is not None):
        raise UsageError("--every-node and --repro need the check: leave out --no-check")
    if save is not None and Path(save).suffix.lower() != ".npz":
        raise UsageError(f"--save writes a .npz file, and {save} is not named like one")
    if repro is not None:
        check_repro_folder(repro)
    model = load_model(job.model, job.policy)
    provider = resolve_provider(job.provider, tf32=tf32)
    sets = input_sets(model, job)
    files = () if model.path is None else (str(model.path),)
    input_files = tuple(dict.fromkeys(file for one in sets for file in one.files))
    if save is not None:
        check_target(save, force=force, sources=files + input_files)

    plain, cpu_nodes = run_all(model, sets, provider, job.seed)
    checker = Checker(
        model=model, provider=provider, seed=job.seed, tolerance=tolerance, every_node=every_node
    )
    notes = list(provider.notes)
    if check and provider.is_reference:
        notes.append("the reference cannot check itself: use the provider cpu or cuda for a check")
    judged = [
        checker.check(inputs, outputs)
        if check and not provider.is_reference
        else (checker.describe(inputs, outputs), None)
        for inputs, outputs in zip(sets, plain, strict=True)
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
        with atomic_write(save, force=force) as scratch:
            written.append(f"Saved {save_outputs(scratch, results)} in {save}.")
    return RunReport(
        job=job,
        tf32=tf32,
        provider=provider.name,
        signature=read_signature(model.proto.graph),
        sets=results,
        cpu_nodes=cpu_nodes,
        written=tuple(written),
        warnings=tuple(dict.fromkeys([*notes, *_set_warnings(results)])),
        provenance=Provenance(
            files=files, input_files=input_files, provider=provider.name, seed=job.seed
        ),
    )


def _set_warnings(results: Sequence[SetResult]) -> Iterator[str]:
    """A warning that holds for only some of the sets says for which."""
    for one in results:
        for warning in one.warnings:
            is_clear = one.label in warning or all(warning in other.warnings for other in results)
            yield warning if is_clear else f"{one.label}: {warning}"


def _worst_evidence(judged: Sequence[tuple[SetResult, Evidence | None]]) -> Evidence | None:
    candidates = [result for result, evidence in judged if evidence is not None]
    worst = worst_of(candidates) if candidates else None
    return next((evidence for result, evidence in judged if result is worst), None)
