"""A diff in words: the answer first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ...reports.base import Verdict
from ...wording import counted, figure, first_lines, some
from ..pairing.tensor_diff import Role, TensorDiff
from .results import SetDiff, Suspect

_LISTED = 5


def headline(result: SetDiff, noun: str) -> str:
    """The verdict's sentence for one input set. `noun` is "output" or "tensor"."""
    judged, differing = result.judged, result.differing
    if differing:
        own = [row for row in judged if row.name not in result.state]
        state = [row for row in judged if row.name in result.state]
        if differing[0].name in result.state and own:
            text = f"{_agree(own, noun)}, but {_differ(state, 'state output')}"
        else:
            text = _differ(own or state, noun)
        if result.suspects:
            so_far = "" if result.is_ranked else " so far"
            text += f"; the main suspect{so_far} is {result.suspects[0].address.label}"
        return text
    if result.in_plain_runs:
        return "the models agree node by node, but not once onnxruntime has optimised them"
    if result.failures:
        return f"not everything could be compared: {result.failures[0]}"
    if not judged:
        return f"A and B have no {noun} in common, so nothing was compared"
    if not result.has_values:
        return f"every {noun} that A and B share is empty, so no value was compared"
    closest = max(judged, key=TensorDiff.badness)
    error = closest.relative_error
    subject = f"the {noun}" if len(judged) == 1 else f"all {len(judged):,} {noun}s"
    if result.verdict is Verdict.INCOMPLETE:
        lone = counted(len(result.only_a) + len(result.only_b), noun)
        return f"{lone} had no twin to be compared with; the other {len(judged):,} agreed"
    if error == 0:
        return f"{subject} {'is' if len(judged) == 1 else 'are'} identical"
    verb = "agrees" if len(judged) == 1 else "agree"
    return f"{subject} {verb}: a relative error of {figure(error)}, within {closest.tolerance:g}"


def _differ(rows: Sequence[TensorDiff], noun: str) -> str:
    """What is wrong with the worst of some judged tensors, which comes first."""
    first, count = rows[0], sum(row.reason is not None for row in rows)
    if count == 1:
        return f"{noun} {first.name!r} {_how(first)}"
    return (
        f"{count:,} of {counted(len(rows), noun)} differ; the worst, {first.name!r}, {_how(first)}"
    )


def _agree(rows: Sequence[TensorDiff], noun: str) -> str:
    return f"{counted(len(rows), noun)} agree" if rows[1:] else f"{noun} {rows[0].name!r} agrees"


def details(result: SetDiff, *, of_models: bool) -> list[str]:
    """The lines under the headline: what differs, the suspects, and what was lined up."""
    own: list[TensorDiff] = []
    state: list[TensorDiff] = []
    for row in result.differing:
        (state if row.name in result.state else own).append(row)
    differing = [f"{row.name}, B against A: {row.reason}" for row in own or state]
    lines = [*result.failures, *first_lines(differing, _LISTED, "differ")]
    if result.in_plain_runs:
        lines += [result.in_plain_runs, "`nanscope run` on B names the optimiser."]
    if own and state:
        worst = f"the worst, {state[0].name!r}, {_how(state[0])}"
        lines.append(f"State differs too, in {counted(len(state), 'output')}: {worst}")
    for letter, names in (("A", result.only_a), ("B", result.only_b)):
        if names:
            lines.append(f"only in {letter}: {some(names, _LISTED)}")
    if result.differing and result.suspects:
        lines += ["", *_suspect_table(result.suspects), ""]
    return [*lines, *_coverage(result)] if of_models else lines


def _how(row: TensorDiff) -> str:
    if not row.comparable:
        return "has another shape or type in B"
    if row.mismatched:
        return f"differs outright in {counted(row.mismatched, 'place')}"
    if row.tolerance is not None and row.relative_error <= row.tolerance:
        return "has lost whole channels" if row.has_lost_slice else "has an element that is far off"
    return f"is off by a relative error of {figure(row.relative_error)}"


def _suspect_table(suspects: Sequence[Suspect]) -> Iterator[str]:
    yield "on output   own error   suspect, when it alone is computed B's way"
    for suspect in suspects[:_LISTED]:
        fused = f", one of {len(suspect.nodes)} that B fuses" if len(suspect.nodes) > 1 else ""
        errors = f"{suspect.output_error:9.3g}   {suspect.local_error:9.3g}"
        yield f"{errors}   {suspect.path} ({suspect.op_type}{fused})"
        if suspect.reason:
            yield f"{'':24}{suspect.reason}"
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
    if not result.is_ranked:
        yield "time ran out before every suspect was tested"
    elif result.differing and not result.suspects:
        yield "no node changes the outputs when it alone is computed B's way"
