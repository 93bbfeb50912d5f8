"""The reference check in words: the answer first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...models.axes import format_dims
from ...reports.sets import NodeFinding
from ...tensors.results import list_kinds
from ...wording import counted, figure, first_lines
from .results import OutputCheck, SetCheck

_NODES_SHOWN = 5
_OUTPUTS_SHOWN = 10


def headline(result: SetCheck) -> str:
    """The verdict's sentence for one input set."""
    return _fault(result) or _no_fault(result)


def details(worst: SetCheck, cpu_nodes: Sequence[NodeFinding]) -> list[str]:
    """The lines under the headline: the outputs, the nodes at fault, and the explanations."""
    outputs = worst.outputs_worst_first
    shown = outputs[:_OUTPUTS_SHOWN]
    lines = [line for output in shown for line in _output_lines(output, checked=worst.checked)]
    if len(outputs) > _OUTPUTS_SHOWN:
        lines.append(f"and {len(outputs) - _OUTPUTS_SHOWN:,} more outputs (--json lists them)")
    lines += _listed("Divergent nodes (onnxruntime against the reference):", worst.divergences)
    lines += _listed("Unchecked nodes:", worst.unchecked)
    lines += _listed("Nodes that fell to the CPU:", cpu_nodes)
    return [*lines, "", *worst.explanations] if worst.explanations else lines


def _fault(result: SetCheck) -> str | None:
    if bad := next((output for output in result.outputs if output.counts.has_issues), None):
        return f"output {bad.name!r} holds {list_kinds(bad.counts)}"
    if result.divergences:
        first, more = result.divergences[0], len(result.divergences) - 1
        rest = f", and at {counted(more, 'more node')}" if more else ""
        return f"onnxruntime and the reference part at {first.address}{rest}"
    if bad := next((output for output in result.outputs if output.reason), None):
        return f"output {bad.name!r} is not what the reference gives: {_causes(result)}"
    if result.unchecked:
        return f"{counted(len(result.unchecked), 'node')} could not be checked"
    return None


def _causes(result: SetCheck) -> str:
    hides = f", which hides an overflow at {result.hidden_overflow}"
    causes = (
        cause + hides if result.hidden_overflow and cause.is_wider_arithmetic else cause
        for cause in result.causes
    )
    return ", and ".join(causes) or "no node is to blame"


def _no_fault(result: SetCheck) -> str:
    """Says no more than was compared."""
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


def _listed(title: str, findings: Sequence[NodeFinding]) -> list[str]:
    lines = first_lines([f"{one.address}: {one.reason}" for one in findings], _NODES_SHOWN)
    return ["", title, *(f"  {line}" for line in lines)] if lines else []
