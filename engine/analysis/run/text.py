"""The reference check in words: the answer first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...models.axes import format_dims
from ...reports.sets import NodeFinding
from ...tensors.results import list_kinds
from ...wording import counted, figure, first_lines, some
from .results import Culprit, DifferenceCause, OptimiserFault, OutputCheck, SetCheck

_NODES_SHOWN = 5
_FUSIONS_SHOWN = 3
_OUTPUTS_SHOWN, _STATE_SHOWN = 10, 2
_SIDES = {
    Culprit.EXPORT: "the export is at fault: the reference misses the expected outputs too",
    Culprit.RUNTIME: "the expected outputs side with the reference",
    Culprit.BOTH: "neither gives the expected outputs",
    Culprit.REFERENCE: "the expected outputs side with onnxruntime",
    Culprit.ROUNDING: "the expected outputs need that wider arithmetic",
}
_JUDGEMENTS = {
    Culprit.EXPORT: (
        "The export is at fault, not the runtime: onnxruntime and the reference agree with each "
        "other, and neither gives what {source} holds. Either the model is not the program that "
        "made those outputs, or that program had other inputs."
    ),
    Culprit.RUNTIME: (
        "The runtime is at fault, not the export: the reference gives what {source} holds, and "
        "onnxruntime does not."
    ),
    Culprit.BOTH: (
        "onnxruntime and the reference differ from each other, and both from {source}, so the "
        "export is in doubt as well as the runtime."
    ),
    Culprit.ROUNDING: (
        "onnxruntime gives what {source} holds only because it computes in a wider dtype than the "
        "model's. A provider that rounds as the model says will not."
    ),
    Culprit.REFERENCE: (
        "onnxruntime gives what {source} holds, and the reference does not. Unless onnxruntime "
        "made those outputs, the reference is the side to doubt."
    ),
}


def headline(result: SetCheck) -> str:
    """The verdict's sentence for one input set."""
    fault = _fault(result)
    if fault and result.culprit and result.culprit is not Culprit.UNKNOWN:
        return f"{fault}; {_SIDES[result.culprit]}"
    return fault or _unexpected(result) or _left_out(result) or _no_fault(result)


def details(worst: SetCheck, cpu_nodes: Sequence[NodeFinding]) -> list[str]:
    """The lines under the headline: the outputs, the nodes at fault, and the explanations."""
    outputs = worst.outputs_worst_first
    shown = [output for output in outputs if output.name not in worst.state][:_OUTPUTS_SHOWN]
    shown += [output for output in outputs if output.name in worst.state][:_STATE_SHOWN]
    lines = [line for output in shown for line in _output_lines(output, checked=worst.checked)]
    if rest := len(outputs) - len(shown):
        lines.append(f"and {counted(rest, 'more output')} (--json lists them)")
    lines += _listed("Divergent nodes (onnxruntime against the reference):", worst.divergences)
    lines += _listed("Unchecked nodes:", worst.unchecked)
    lines += _listed("Nodes that fell to the CPU:", cpu_nodes)
    return [*lines, "", *worst.explanations] if worst.explanations else lines


def optimiser_lines(fault: OptimiserFault) -> list[str]:
    """The level, the optimisers, the fused nodes, and the code that turns them off."""
    names = ", ".join(fault.remedy.disabled)
    lines = [f"It begins at the level {fault.level}{names and f', and comes from {names}'}."]
    if fault.failure:
        lines.insert(
            0,
            "The model runs with optimisation off, and that run was judged here. A default "
            f"session fails: {fault.failure}",
        )
    for one in fault.fusions[:_FUSIONS_SHOWN]:
        lines.append(
            f"{some(one.fused_into)} replaces {some(one.nodes, 4)}; on the same inputs, the two "
            f"differ {one.distance}."
        )
    if rest := len(fault.fusions[_FUSIONS_SHOWN:]):
        lines.append(f"Numbers change in {counted(rest, 'more fusion')} (--json lists them).")
    if fault.fusions and all(one.gap.agrees for one in fault.fusions):
        lines.append(
            "No fusion is past the tolerance by itself: the model amplifies their rounding."
        )
    cures = {one.cure: one for one in reversed(fault.fusions) if one.cure}
    lines += (f"At {one.address} as fused, {cure}" for cure, one in cures.items())
    return [*lines, f"This turns it off, as a run has confirmed: `{fault.remedy.code}`"]


def expectation_lines(result: SetCheck) -> list[str]:
    """What the expected outputs say of the export and of the runtime."""
    if (expectation := result.expectation) is None:
        return []
    source, culprit = expectation.source, result.culprit
    lines = [f"Not compared, of {source}: {reason}." for reason in expectation.not_compared]
    if culprit is None:
        compared = [output.name for output in result.outputs if output.expected]
        return [f"This run gives what {source} holds for {some(compared)}."] * bool(
            compared
        ) + lines
    if any(one.unexpected for one in result.outputs) and result.generated_inputs:
        lines.append(f"Inputs were generated: use --inputs to pass those that {source} came from.")
    if culprit is not Culprit.UNKNOWN:
        return [_JUDGEMENTS[culprit].format(source=source), *lines]
    why = "no second run was made; the reference check would tell"
    if result.checked:
        close = any(o.unexpected and o.expected and o.expected.of_reference for o in result.outputs)
        has = "is within the tolerance of both" if close else "has no answer of its own here"
        why = f"the reference {has}"
    return [f"Whether the export or the runtime is at fault is not known: {why}.", *lines]


def _fault(result: SetCheck) -> str | None:
    """What is wrong with onnxruntime's outputs, leaving aside the expected ones."""
    if bad := result.bad_output:
        holds = f"output {bad.name!r} holds {list_kinds(bad.counts)}"
        if not result.is_spoilt_by_runtime:
            return holds
        culprit = _optimiser(result) or f"onnxruntime's kernel for {result.primary}"
        return f"{culprit} is at fault, not the model: {holds}"
    if result.divergences:
        first, more = result.divergences[0], len(result.divergences) - 1
        rest = f", and at {counted(more, 'more node')}" if more else ""
        if optimiser := _optimiser(result):
            return f"graph optimisation changes the numbers: {optimiser}{rest}"
        return f"onnxruntime and the reference part at {first.address}{rest}"
    if bad := next((output for output in result.outputs if output.reason), None):
        return f"output {bad.name!r} is not what the reference gives: {_causes(result)}"
    return None


def _optimiser(result: SetCheck) -> str | None:
    """The optimiser with its worst fusion, unless a kernel leads the answer."""
    if (fault := result.optimiser) is None or fault.failure:
        return None
    fused = fault.fusions[0].address if fault.fusions else None
    if result.divergences and result.divergences[0].address != fused:
        return None
    name = some(fault.remedy.disabled, 3) or f"the level {fault.level}"
    return f"{name} at {fused}" if fused else name


def _unexpected(result: SetCheck) -> str | None:
    differing = [output for output in result.outputs if output.unexpected]
    if not differing or result.expectation is None:
        return None
    blame = ""
    if result.culprit is Culprit.EXPORT and not result.generated_inputs:
        blame = ": the export is at fault, not onnxruntime"
    return f"output {differing[0].name!r} is not what {result.expectation.source} holds{blame}"


def _left_out(result: SetCheck) -> str | None:
    """Why the verdict is `incomplete`."""
    reasons = []
    if (fault := result.optimiser) and fault.failure:
        names = some(fault.remedy.disabled, 3)
        reasons.append(f"the model runs only with optimisation off{names and f' ({names} fails)'}")
    if result.unchecked:
        reasons.append(f"{counted(len(result.unchecked), 'node')} could not be checked")
    if result.expectation and (left := result.expectation.not_compared):
        reasons.append(f"not all of {result.expectation.source} was compared: {some(left, 2)}")
    return ", and ".join(reasons) or None


def _causes(result: SetCheck) -> str:
    def spelled(cause: DifferenceCause) -> str:
        if result.hidden_overflow and cause.is_wider_arithmetic:
            return f"{cause}, which hides an overflow at {result.hidden_overflow}"
        optimiser = cause is DifferenceCause.OPTIMISATION and _optimiser(result)
        return f"{cause}: {optimiser}" if optimiser else cause

    return ", and ".join(map(spelled, result.causes)) or "no node is to blame"


def _no_fault(result: SetCheck) -> str:
    """Says no more than was compared."""
    if (expectation := result.expectation) is None:
        return _against_reference(result)
    count, total = sum(one.expected is not None for one in result.outputs), len(result.outputs)
    which = f"{count} of {total} outputs" if count < total else counted(count, "output")
    if result.checked:
        return f"{_against_reference(result)}; it matches {expectation.source} on {which}"
    return f"{expectation.runner} matches {expectation.source} on {which}; no other check was made"


def _against_reference(result: SetCheck) -> str:
    outputs, nodes = counted(len(result.outputs), "output"), counted(len(result.nodes), "node")
    is_empty = not result.has_values
    if not result.checked:
        found = "the outputs are empty" if is_empty else f"no NaN or Inf in {outputs}"
        return f"{found}; nothing was compared with the reference"
    if is_empty:
        return "the outputs are empty, so only their shapes were compared with the reference"
    if any(output.agreement is None for output in result.outputs):
        return f"onnxruntime matches the reference on {nodes}"
    compared = f"{outputs} and {nodes}" if result.nodes else outputs
    error = f"relative error {figure(result.largest_error, 2)}"
    return f"onnxruntime matches the reference on {compared}, with {error}"


def _output_lines(output: OutputCheck, *, checked: bool) -> Iterator[str]:
    parts = [output.name, f"{output.dtype} {format_dims(output.shape)}"]
    is_empty = 0 in output.shape
    parts.append("empty" if is_empty else list_kinds(output.counts) or "finite")
    if not is_empty and output.agreement is not None and output.agreement.comparison is not None:
        relative, largest = output.agreement.relative_error, output.agreement.max_abs_error
        parts.append(f"relative error {figure(relative, 2)}, largest {figure(largest, 2)}")
    elif checked and output.agreement is None:
        parts.append("not compared")
    yield "  ".join(parts)
    if output.reason:
        yield f"  differs: {output.reason}"
    if (check := output.expected) is not None:
        sides = (("this run", check.agreement), ("the reference", check.of_reference))
        for side, gap in sides:
            if gap is not None and (side == "this run" or output.reason or output.unexpected):
                error = f"relative error {figure(gap.relative_error, 2)}"
                yield f"  {side} against the expected: {gap.reason or f'agrees, {error}'}"


def _listed(title: str, findings: Sequence[NodeFinding]) -> list[str]:
    lines = first_lines([f"{one.address}: {one.reason}" for one in findings], _NODES_SHOWN)
    return ["", title, *(f"  {line}" for line in lines)] if lines else []
