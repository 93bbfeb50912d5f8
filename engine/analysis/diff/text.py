"""The result of `nanscope diff`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

from nanscope.engine.analysis.diff.results import Role, SetDiff, Suspect, TensorDiff
from nanscope.engine.analysis.notes import generated_elsewhere, generated_note
from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.wording import counted, figure, some

_LISTED = 5
_TENSOR_KEYS = (
    *("name", "role", "shape", "dtype_a", "dtype_b"),
    *("max_abs_error", "relative_error", "mismatched", "tolerance", "reason"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class DiffReport(Report):
    command: ClassVar[str] = "diff"

    labels: tuple[str, str]  # of A and B
    of_models: bool
    sets: tuple[SetDiff, ...]

    @cached_property
    def worst(self) -> SetDiff:
        return max(
            self.sets,
            key=lambda one: (one.verdict.severity, [row.badness() for row in one.judged[:1]]),
        )

    @property
    def verdict(self) -> Verdict:
        return self.worst.verdict

    @property
    def tensors(self) -> tuple[TensorDiff, ...]:
        return self.worst.tensors

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        return self.worst.suspects

    @property
    def headline(self) -> str:
        worst = self.worst
        text = _headline(worst, "output" if self.of_models else "tensor")
        if len(self.sets) > 1:
            text += f" (worst of {len(self.sets)} input sets: {worst.label})"
        others = ((one.label, one.generated) for one in self.sets if one is not worst)
        return text + generated_note(worst.generated) + generated_elsewhere(others)

    def _details(self) -> list[str]:
        worst = self.worst
        lines = [*worst.failures]
        lines += [f"{row.name}, B against A: {row.reason}" for row in worst.differing[:_LISTED]]
        if len(worst.differing) > _LISTED:
            lines.append(f"{len(worst.differing) - _LISTED:,} more differ (--json lists them)")
        for letter, names in (("A", worst.only_a), ("B", worst.only_b)):
            if names:
                lines.append(f"only in {letter}: {some(names, 2 * _LISTED)}")
        if worst.differing and worst.suspects:
            lines += ["", *_suspect_table(worst.suspects), ""]
        if self.of_models:
            lines += _coverage(worst)
        if len(self.sets) > 1:
            lines += map(_set_line, self.sets)
        return lines

    def _json_fields(self) -> dict[str, Any]:
        return {
            "a": self.labels[0],
            "b": self.labels[1],
            "provider": self.provenance.provider,
            **_set_fields(self.worst),
            "sets": [
                {"label": one.label, "verdict": one.verdict, **_set_fields(one)}
                for one in self.sets
                if self.of_models
            ],
        }


def _headline(result: SetDiff, noun: str) -> str:
    judged, differing = result.judged, result.differing
    if differing:
        first = differing[0]
        if len(differing) == 1:
            text = f"{noun} {first.name!r} {_how(first)}"
        else:
            text = f"{len(differing):,} of {counted(len(judged), noun)} differ"
            text += f"; the worst, {first.name!r}, {_how(first)}"
        if result.suspects:
            text += f"; the main suspect is {result.suspects[0].name}"
        return text
    if result.failures:
        return f"not everything could be compared: {result.failures[0]}"
    if not judged:
        return f"A and B have no {noun} in common, so nothing was compared"
    if not result.has_values:
        return f"every {noun} that A and B share is empty, so no value was compared"
    error = judged[0].relative_error
    subject = f"the {noun}" if len(judged) == 1 else f"all {len(judged):,} {noun}s"
    if result.verdict is Verdict.INCOMPLETE:
        lone = counted(len(result.only_a) + len(result.only_b), noun)
        return f"{lone} had no twin to be compared with; the other {len(judged):,} agreed"
    if error == 0:
        return f"{subject} {'is' if len(judged) == 1 else 'are'} identical"
    verb = "agrees" if len(judged) == 1 else "agree"
    return f"{subject} {verb}: a relative error of {figure(error)}, within {judged[0].tolerance:g}"


def _how(row: TensorDiff) -> str:
    if not row.comparable:
        return "has another shape or type in B"
    if row.mismatched:
        return f"differs outright in {counted(row.mismatched, 'place')}"
    if row.tolerance is not None and row.relative_error <= row.tolerance:
        return "has an element that is far off"
    return f"is off by a relative error of {figure(row.relative_error)}"


def _suspect_table(suspects: Sequence[Suspect]) -> Iterator[str]:
    yield "on output   own error   suspect, when it alone is computed B's way"
    for suspect in suspects[:_LISTED]:
        name = " in ".join((suspect.name, *reversed(suspect.within)))
        fused = f", one of {len(suspect.nodes)} that B fuses" if len(suspect.nodes) > 1 else ""
        errors = f"{suspect.output_error:9.3g}   {suspect.local_error:9.3g}"
        yield f"{errors}   {name} ({suspect.op_type}{fused})"
    if len(suspects) > _LISTED:
        yield f"{len(suspects) - _LISTED:,} more (--json lists them)"
    if any(math.isinf(one.output_error + one.local_error) for one in suspects[:_LISTED]):
        yield "inf marks a NaN, an Inf, another shape or a failed run; `nanscope trace` says more"


def _coverage(result: SetDiff) -> Iterator[str]:
    weights = [row for row in result.tensors if row.role is Role.WEIGHT]
    computed = counted(len(result.tensors) - len(weights), "computed tensor")
    text = f"lined up {computed} and {counted(len(weights), 'weight')}"
    # Converters move epsilons and mask fillers by huge factors, so scalars come last.
    changed = (row for row in weights if row.distance)
    worst = max(changed, key=lambda row: (math.prod(row.shape) > 1, row.distance), default=None)
    if worst is not None:
        text += f"; of the weights, {worst.name} differs most, by {figure(worst.distance)}"
    yield text
    if result.skipped:
        names = some([skipped.name for skipped in result.skipped])
        yield f"not lined up, since the name stands for something else in B: {names}"
    if result.differing and not result.suspects:
        yield "no node changes the outputs when it alone is computed B's way"


def _set_line(result: SetDiff) -> str:
    error = f", relative error {figure(result.judged[0].distance)}" if result.has_values else ""
    return f"{result.label}: {result.verdict}{error}{generated_note(result.generated)}"


def _set_fields(result: SetDiff) -> dict[str, Any]:
    return {
        "generated_inputs": result.generated,
        "tensors": [{key: getattr(row, key) for key in _TENSOR_KEYS} for row in result.tensors],
        "suspects": [asdict(suspect) for suspect in result.suspects],
        "only_in_a": result.only_a,
        "only_in_b": result.only_b,
        "skipped": [asdict(skipped) for skipped in result.skipped],
        "failures": result.failures,
    }
