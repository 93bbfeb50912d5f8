"""The saved page of a run, and the tables that the Run tab shares with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from nanscope.engine.analysis.run.report import RunReport
from nanscope.engine.analysis.run.results import NodeCheck, OutputCheck, SetCheck
from nanscope.engine.models.axes import format_dims
from nanscope.engine.models.signature import Signature
from nanscope.engine.reports.sets import NodeFinding
from nanscope.engine.tensors.agreement import Agreement
from nanscope.engine.tensors.comparison import absolute_error
from nanscope.engine.tensors.pooling import pool
from nanscope.engine.tensors.results import list_kinds
from nanscope.engine.wording import figure

from ..markup.elements import (
    TableCell,
    Tone,
    check_cell,
    code,
    error_cell,
    grid,
    html,
    join,
    spelled,
)
from .content import Section
from .outlines import around, checked

OUTPUT_COLUMNS = ("Output", "Values", "Relative error", "Largest error", "Check")
NODE_COLUMNS = ("Node", "Operator", "Relative error", "Check")
BRIEF_OUTPUT_COLUMNS = ("Output", "Error", "Check")
BRIEF_NODE_COLUMNS = ("Node", "Error", "Check")
_EXPECTED_COLUMNS = (
    "Expected output",
    "This run against it",
    "The reference against it",
    "At fault",
)
_PICTURED_OUTPUTS = 3
_LISTED_NODES = 50


def sections(report: RunReport) -> list[Section]:
    result = report.worst
    found = [Section("Findings", [notes])] if (notes := findings(report, result)) else []
    if result.primary is not None:
        outline = checked(report.outline, result)
        found += around(outline, outline.position_of(result.primary))
    found.append(Section("Outputs", [output_table(result)]))
    drawable = [output for output in result.outputs_worst_first if _has_numbers(output)]
    found += [Section(output.name, _pictures(output)) for output in drawable[:_PICTURED_OUTPUTS]]
    if result.nodes:
        # The plotting libraries take seconds to import, so only a page with plots does.
        from ..plots.errors import node_errors

        worst = grid(NODE_COLUMNS, map(node_row, nodes_worst_first(result)[:_LISTED_NODES]))
        found.append(Section("Error by node", [node_errors(result.nodes), worst]))
    if len(report.sets) > 1:
        rows = ((one.label, spelled(one.verdict), one.largest_error) for one in report.sets)
        found.append(Section("Input sets", [grid(("Inputs", "Verdict", "Relative error"), rows)]))
    return [*found, Section("Signature", [signature_table(report.signature, result.shapes)])]


def findings(report: RunReport, result: SetCheck) -> Markup:
    """The explanations and the nodes that need a word, or nothing."""
    parts = [explanations(result)]
    if expected := [one for one in result.outputs_worst_first if one.expected]:
        parts.append(grid(_EXPECTED_COLUMNS, map(_expected_row, expected)))
    for title, listed in (
        ("Divergent node", result.divergences),
        ("Unchecked node", result.unchecked),
        ("Node that fell to the CPU", report.cpu_nodes),
    ):
        if listed:
            parts.append(grid((title, "Operator", "Why"), map(_finding_row, listed)))
    return join(parts)


def explanations(result: SetCheck) -> Markup:
    lines = join(html("<p>{}</p>", _with_code(line)) for line in result.explanations)
    return lines and html('<div class="ns-story">{}</div>', lines)


def output_table(result: SetCheck) -> Markup:
    return grid(OUTPUT_COLUMNS, map(output_row, result.outputs))


def brief_output_row(output: OutputCheck) -> tuple[object, ...]:
    name, values, error, _, check = output_row(output)
    return name, error, values if output.counts.has_issues else check


def brief_node_row(node: NodeCheck) -> tuple[object, ...]:
    name, _, error, check = node_row(node)
    return name, error, check


def signature_table(signature: Signature, shapes: Mapping[str, Sequence[int]]) -> Markup:
    sides = (("in", signature.inputs), ("out", signature.outputs))
    rows = (
        (
            TableCell(role, Tone.MUTED),
            code(one.name),
            one.type_text,
            format_dims(one.dims),
            format_dims(shapes[one.name]) if one.name in shapes else "",
        )
        for role, declared in sides
        for one in declared
    )
    return grid(("", "Name", "Type", "Declared", "In this run"), rows)


def nodes_worst_first(result: SetCheck) -> list[NodeCheck]:
    """The divergent ones in execution order, then the rest by their error."""
    return sorted(
        result.nodes, key=lambda one: (0, 0.0) if one.reason else (1, -one.relative_error)
    )


def output_row(output: OutputCheck) -> tuple[object, ...]:
    bad = list_kinds(output.counts)
    values = TableCell(bad, Tone.BAD) if bad else TableCell("finite", Tone.MUTED)
    check = TableCell("not compared", Tone.MUTED)
    if output.agreement is not None:
        check = check_cell(output.reason and "differs")
    if output.expected is not None and not output.reason:
        check = check_cell(output.unexpected and "not as expected")
    return (
        output.name,
        values,
        error_cell(output.relative_error, 2),
        error_cell(output.max_abs_error, 2),
        check,
    )


def node_row(node: NodeCheck) -> tuple[object, ...]:
    check = TableCell("diverges", Tone.BAD) if node.reason else TableCell("agrees", Tone.MUTED)
    return node.address.label, node.op_type, error_cell(node.relative_error, 2), check


def _expected_row(output: OutputCheck) -> tuple[object, ...]:
    def cell(gap: Agreement | None) -> TableCell:
        if gap is None:
            return TableCell("not compared", Tone.MUTED)
        if gap.reason:
            return TableCell(gap.reason, Tone.BAD)
        return TableCell(f"agrees, relative error {figure(gap.relative_error, 2)}", Tone.MUTED)

    check = output.expected
    gaps = (check.agreement, check.of_reference) if check else (None, None)
    return code(output.name), *map(cell, gaps), output.culprit or ""


def _has_numbers(output: OutputCheck) -> bool:
    return output.dtype != "string" and output.counts.total_elements > 0


def _finding_row(finding: NodeFinding) -> tuple[object, ...]:
    return code(finding.address.label), finding.op_type, finding.reason


def _with_code(line: str) -> Markup:
    return join(code(part) if index % 2 else part for index, part in enumerate(line.split("`")))


def _pictures(output: OutputCheck) -> list[Any]:
    from ..plots.heatmap import heatmap
    from ..plots.theme import ERROR_SCALE

    blocks: list[Any] = [f"{output.dtype} {format_dims(output.shape)}", heatmap(pool(output.value))]
    if output.agreement is not None and output.agreement.comparison is not None:
        reason = f" It differs: {output.reason}." if output.reason else ""
        errors = pool(absolute_error(output.value, output.reference))
        blocks += [
            f"Its error against the reference.{reason}",
            heatmap(errors, palette=ERROR_SCALE),
        ]
    if (check := output.expected) and check.agreement.comparison is not None:
        reason = f" It differs: {output.unexpected}." if output.unexpected else ""
        errors = pool(absolute_error(output.value, check.value))
        blocks += [
            f"Its error against the expected output.{reason}",
            heatmap(errors, palette=ERROR_SCALE),
        ]
    return blocks
