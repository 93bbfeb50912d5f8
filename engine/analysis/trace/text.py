"""A trace in words: the answer first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ...onnx.address import Kind
from ...reports.base import Verdict
from ...reports.sets import EMPTY_INPUTS
from ...tensors.results import format_coordinates, list_kinds
from ...wording import counted, number, some
from .results import Cause, Fate, Forecast, Origin, SetTrace

_GROUPS_SHOWN = 3
_ROWS_SHOWN = 5
_LOGARITHM = re.compile(r"Log(?!.*Backward)|^log(?!it)|xlogy")

# For each cause: what the origin does, and what to do about it.
_CAUSES = {
    Cause.STORED: (
        "holds bad values",
        "Restore it from a good checkpoint; nanscope scan finds the last good one.",
    ),
    Cause.OVERFLOW: (
        "overflows {dtype}",
        "Scale its operands down, or compute it and its consumers in a wider type.",
    ),
    Cause.DIVISION_BY_ZERO: (
        "divides by zero",
        "Clamp the operand away from zero, or add an epsilon that its dtype can hold.",
    ),
    Cause.ZERO_OVER_ZERO: (
        "divides zero by zero",
        "Clamp the divisor, or add an epsilon; look for an empty mask or an all-zero row.",
    ),
    Cause.DOMAIN: (
        "gets an operand outside its domain",
        "Clamp the operand into the domain; rounding can push it just outside.",
    ),
    Cause.INF_MINUS_INF: (
        "subtracts Inf from Inf",
        "Remove the Inf at its origin, or use a large finite number for it.",
    ),
    Cause.ZERO_TIMES_INF: (
        "multiplies Inf by zero",
        "Select with Where instead of multiplying by a mask, or use a finite filler.",
    ),
    Cause.INF_OVER_INF: (
        "divides Inf by Inf",
        "Remove the Inf at its origin; in a softmax, subtract the row's maximum first.",
    ),
    Cause.MASKED_ROW: (
        "gets a fully masked row",
        "Leave one position of each row unmasked, or mask with a finite number.",
    ),
    Cause.EMPTY_REDUCTION: (
        "reduces nothing",
        "Skip the reduction when the selection is empty, or divide a sum by a clamped count.",
    ),
    Cause.UNDERFLOW: (
        "underflows {dtype}",
        "Scale these values up and what follows them down, or keep both in a wider type.",
    ),
    Cause.PRECISION: (
        "loses precision in {dtype}",
        "Keep it and its consumers in a wider type, or subtract a large offset before it.",
    ),
    Cause.UNKNOWN: (
        "makes bad values for no reason that we know",
        "Write it out with --repro, and try that on --provider reference.",
    ),
}
_FATES = {
    Fate.REACHES_OUTPUT: "reaches the output",
    Fate.ABSORBED: "absorbed",
    Fate.DORMANT: "dormant",
    Fate.MASKED: "harmless",
    None: "fate unknown",
}


def headline(trace: SetTrace) -> str:
    """The verdict's sentence for one input set."""
    sentence = _answer(trace)
    if trace.forecast:
        sentence = f"as {trace.forecast.dtype}, {sentence}"
    return sentence


def _answer(trace: SetTrace) -> str:
    primary = trace.primary
    fate = primary and primary.fate
    if primary and fate is Fate.REACHES_OUTPUT:
        return f"the output holds NaN or Inf, because {action(primary)}"
    if trace.verdict is Verdict.NON_FINITE and trace.failure:
        return "a plain onnxruntime run gives NaN or Inf, and a node failed before we saw why"
    if trace.verdict is Verdict.NON_FINITE:
        return "a plain onnxruntime run gives NaN or Inf, and no node does so by itself"
    if primary and fate is Fate.ABSORBED:
        victim = "a tensor" if trace.failure else "the output"
        return f"{victim} is finite but wrong, because {action(primary)}"
    if primary and fate is Fate.DORMANT:
        unseen = "does not come out" if _is_learnt(primary) else "these inputs did not read"
        return f"{primary.address.label} holds NaN that {unseen}"
    if trace.failure:
        return "a node failed, so the rest of the model was not checked"
    if not trace.has_values:
        return EMPTY_INPUTS
    steps = counted(len({r.address.key for r in trace.timeline if r.op_type}), "node")
    if not all(origin.is_finite for origin in trace.origins):
        return f"no harmful NaN or Inf in {steps}"
    return f"no NaN or Inf in {steps}"


def action(origin: Origin) -> str:
    """What an origin does: '/norm/Pow overflows float16'."""
    verb = _CAUSES[origin.cause][0].format(dtype=origin.dtype)
    if _wraps(origin):
        verb = f"wraps in {origin.dtype}"
    if origin.kind is Kind.INPUT:
        return f"input {origin.name} holds bad values"
    if origin.cause is Cause.DIVISION_BY_ZERO and _LOGARITHM.search(origin.op_type or ""):
        verb = "takes the logarithm of zero"
    return f"{origin.address.label} {verb}"


def advice(origin: Origin) -> str:
    """What to do about an origin, in a sentence."""
    if origin.fate is Fate.MASKED:
        return "Nothing needs doing."
    if origin.cure:
        return origin.cure
    if _wraps(origin):
        return "Cast its operands to a wider type first, or clip them."
    if origin.kind is Kind.INPUT:
        return "Look at the code that prepares this input."
    if origin.cause is Cause.STORED and origin.neg_inf_count == origin.counts.total_issues:
        return "If this is a mask, a masked place is being used: follow it in the Trace tab."
    if origin.address.optimised:
        return "Lower onnxruntime's graph optimisation level, and report it with --repro."
    if origin.cause is Cause.DIVISION_BY_ZERO and (origin.op_type or "").startswith("Q"):
        return "Calibrate again with a floor on the scale; a dead channel gives a range of 0."
    return _CAUSES[origin.cause][1]


def fate_label(origin: Origin) -> str:
    """An origin's fate in a word or three, for a list."""
    is_in_program = origin.moment and origin.fate is Fate.REACHES_OUTPUT  # it may reach a weight
    return "harmful" if is_in_program else _FATES[origin.fate]


def place_sentence(origin: Origin) -> str:
    """How many bad values an origin makes, and where in its tensor."""
    counts = origin.counts
    amount = f"{list_kinds(counts)} in {counted(counts.total_elements, 'value')}"
    if origin.is_finite:
        amount = f"{origin.wrong_count:,} of {counted(counts.total_elements, 'value')}"
    if (origin.wrong_count or counts.total_issues) == 1 and (origin.pattern or not origin.shape):
        return f"{amount}, at {format_coordinates(origin.first_place)}" if origin.shape else amount
    if not origin.pattern:  # its tensor was not kept
        return f"At least {amount}"
    return f"{amount}: {origin.pattern}; first at {format_coordinates(origin.first_place)}"


def fate_sentence(origin: Origin) -> str:
    """What becomes of an origin's values, and at which node."""
    outputs = origin.destination
    end = origin.fate_at and origin.fate_at.label
    if origin.fate is Fate.REACHES_OUTPUT:
        return f"It reaches {outputs}"
    if origin.fate is Fate.ABSORBED and (origin.is_finite or not end):
        return f"The error reaches {outputs}" if origin.outputs else "The error steers the run"
    if origin.fate is Fate.ABSORBED:
        divides = origin.fate_at and origin.fate_at.op_type in ("Div", "Reciprocal")
        how = "divides by Inf, giving zeros" if divides else "turns it into finite, wrong numbers"
        ending = f", which reach {outputs}" if origin.outputs else ""
        return f"{end} then {how}{ending}"
    if origin.fate is Fate.DORMANT and _is_learnt(origin):
        return "They do not come out on these inputs, but a bad threshold may misdirect a row"
    if origin.fate is Fate.DORMANT:
        return "These inputs did not read the bad values; other inputs will"
    if origin.fate is Fate.MASKED and origin.outputs:
        return f"It reaches only {outputs}, which --outputs leaves out"
    if origin.fate is Fate.MASKED:
        return f"{end} makes it harmless" if end else "Nothing reads it"
    return "The run stopped before its fate was known"


def whereabouts(origin: Origin) -> str:
    """Where an origin is in the model and in its source code, as far as is known."""
    parts = [
        origin.moment or None,
        origin.address.optimised and "in the optimised graph",
        origin.within and f"inside {' › '.join(origin.within)}",
        origin.iteration is not None and f"iteration {origin.iteration}",
        origin.module and f"module {origin.module}",
        origin.source,
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def plain_run_sentence(trace: SetTrace, provider: str | None) -> str:
    """What an ordinary onnxruntime run does differently, if anything."""
    primary = trace.primary
    if primary is None or trace.forecast:
        return ""
    if primary.address.optimised:
        return "Only a plain run shows this: onnxruntime's own graph differs from the model's."
    if not trace.plain_run_finite or primary.fate not in (Fate.REACHES_OUTPUT, Fate.ABSORBED):
        return ""
    on_cpu = provider in (None, "cpu", "reference")  # the reference's plain runs are the CPU's
    if on_cpu and primary.dtype == "float16" and primary.cause is Cause.OVERFLOW:
        return "A plain onnxruntime run on the CPU hides this, because it computes in float32."
    if primary.fate is Fate.REACHES_OUTPUT:
        return "A plain onnxruntime run hides this: its outputs are finite."
    return ""


def details(
    trace: SetTrace, next_command: str, provider: str | None, *, lists_all: bool
) -> list[str]:
    """The lines under the headline: the primary origin, the others, advice and any forecast."""
    primary = trace.primary
    others = [origin for origin in trace.origins if origin is not primary]
    blocks = [[trace.failure or ""], story(primary) if primary else []]
    if lists_all:
        blocks += map(story, others)
    closing = [plain_run_sentence(trace, provider)]
    if not lists_all:
        closing += grouped(others, primary)
    if primary:
        closing += [advice(primary), next_command if primary.is_due_to_float16 else ""]
    blocks += [closing, _forecast_lines(trace.forecast) if trace.forecast else []]
    return paragraphs(blocks)


def paragraphs(blocks: Sequence[Sequence[str]]) -> list[str]:
    """The lines that are not empty, with an empty one between blocks."""
    filled = [[line for line in block if line] for block in blocks]
    return [line for block in filled if block for line in ("", *block)][1:]


def _wraps(origin: Origin) -> bool:
    return origin.is_finite and origin.cause is Cause.OVERFLOW


def _is_learnt(origin: Origin) -> bool:
    """Of a dormant origin: whether it lies in a node's attributes, as a tree's thresholds do."""
    return origin.op_type not in (None, "Constant")


def story(origin: Origin) -> list[str]:
    """An origin's lines in a text report; some may be empty."""
    return [
        f"{action(origin)}: {origin.detail}",
        place_sentence(origin),
        fate_sentence(origin),
        whereabouts(origin) and f"({whereabouts(origin)})",
    ]


def grouped(others: Sequence[Origin], primary: Origin | None, listing: str = "--all") -> list[str]:
    """The other origins in a few lines. `listing` is what shows them all."""

    def kind(origin: Origin) -> tuple[str | None, Cause, Fate | None]:
        return origin.op_type, origin.cause, origin.fate

    harmful = [origin for origin in others if origin.fate is not Fate.MASKED]
    repeats = Counter(map(kind, harmful))
    alike = repeats.pop(kind(primary), 0) if primary else 0
    lines = []
    for group in list(repeats)[:_GROUPS_SHOWN]:
        first = next(origin for origin in harmful if kind(origin) == group)
        more = repeats.pop(group) - 1
        tail = f", and {more:,} more like it" if more else ""
        lines.append(f"Also: {action(first)} ({fate_label(first)}){tail}")
    rest = [
        alike and f"{alike:,} more like the first",
        repeats and counted(repeats.total(), "other origin"),
        len(others) > len(harmful) and counted(len(others) - len(harmful), "harmless origin"),
    ]
    summary = ", and ".join(part for part in rest if isinstance(part, str))
    return [*lines, summary and f"{summary} ({listing} lists them)."]


def _forecast_lines(forecast: Forecast) -> list[str]:
    lines = [f"Least headroom under the {forecast.dtype} limit, from the float32 run:"]
    lines += [
        f"  {number(row.headroom):>9}×  {row.address.label} reaches {number(row.largest)}"
        for row in forecast.headroom[:_ROWS_SHOWN]
    ]
    flushed = [f"{row.address.label} ({number(row.largest)})" for row in forecast.flushed]
    lists = {"Flush to zero": flushed, "Saturate": [one.label for one in forecast.saturated]}
    return lines + [f"{title}: {some(x, _GROUPS_SHOWN)}" for title, x in lists.items() if x]
