"""The saved page of a diff, and the tables that the Compare tab shares with it."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup

from nanscope.engine.analysis.diff.report import DiffReport
from nanscope.engine.analysis.diff.results import Pictures, SetDiff, Suspect
from nanscope.engine.analysis.pairing.tensor_diff import Role, TensorDiff

from ..markup.elements import TableCell, Tone, code, error_cell, grid, spelled
from .content import Section
from .outlines import around, compared

SUSPECT_COLUMNS = ("Node of A", "Effect on output", "Own error", "In B")
TENSOR_COLUMNS = ("Tensor", "Relative error", "Largest error", "Note")
BRIEF_SUSPECT_COLUMNS = ("Suspect", "Effect on output")
BRIEF_TENSOR_COLUMNS = ("Tensor", "Error", "Note")
SUSPECTS_HINT = "Each node alone was computed B's way, and the rest of the model A's way."
_LISTED = 100


def sections(report: DiffReport) -> list[Section]:
    result = report.worst
    found = [
        Section("Sides", [grid(("", "Name"), zip("AB", map(code, report.labels), strict=True))])
    ]
    if result.suspects:
        found.append(Section("Suspects", [SUSPECTS_HINT, suspect_table(result)]))
        outline = compared(report.outline, result)
        found += around(outline, outline.position_of(result.suspects[0].address))
    if rows := plotted(result):
        # The plotting libraries take seconds to import, so only a page with plots does.
        from ..plots.errors import tensor_errors

        title, legend = plot_words(report)
        found.append(Section(title, [legend, tensor_errors(rows, result.suspects)]))
        worst = worst_first(result)
        cut = [f"The worst {_LISTED} of {len(worst):,}."] if len(worst) > _LISTED else []
        found.append(
            Section("Tensors", [*cut, grid(TENSOR_COLUMNS, map(tensor_row, worst[:_LISTED]))])
        )
    if gaps := not_compared(result):
        found.append(Section("Not compared", [gaps]))
    if result.pictures:
        found.append(Section(result.pictures.name, _heatmaps(result.pictures)))
    if len(report.sets) > 1:
        sets = ((one.label, spelled(one.verdict)) for one in report.sets)
        found.append(Section("Input sets", [grid(("Inputs", "Verdict"), sets)]))
    return found


def plot_words(report: DiffReport) -> tuple[str, str]:
    """The title and the legend of the error plot."""
    marks = "✕ unlike in NaN, Inf or shape · ┄ tolerance"
    if report.of_models:
        legend = f"● B against A, side by side · ◆ a suspect's effect on the output · {marks}"
        return "Error through the graph", legend
    return "Error by tensor", f"● B against A · {marks}"


def plotted(result: SetDiff) -> list[TensorDiff]:
    return [row for row in result.tensors if row.role is not Role.WEIGHT]


def worst_first(result: SetDiff) -> list[TensorDiff]:
    """The tensors, worst first. Outputs lead, since the verdict rests on them."""
    return sorted(result.tensors, key=lambda row: (row.decides, row.badness()), reverse=True)


def suspect_row(suspect: Suspect) -> tuple[object, ...]:
    operators = list(dict.fromkeys(suspect.replaced_by)) or ["a stored value"]
    theirs = ", ".join(operators[:4]) + (", …" if len(operators) > 4 else "")
    if len(suspect.nodes) > 1:
        theirs += f", for {len(suspect.nodes)} nodes"
    effect, own = error_cell(suspect.output_error), error_cell(suspect.local_error)
    return suspect.path, effect, own, TableCell(theirs, Tone.MUTED)


def tensor_row(row: TensorDiff) -> tuple[object, ...]:
    note = TableCell(row.op_type or "" if row.role is Role.ACTIVATION else row.role, Tone.MUTED)
    if row.decides:
        lead = "output, " if row.role is Role.OUTPUT else ""
        word, tone = ("differs", Tone.BAD) if row.reason else ("agrees", Tone.GOOD)
        note = TableCell(lead + word, tone)
    elif row.mismatched:
        note = TableCell(f"{row.mismatched:,} NaN or Inf", Tone.BAD)
    return row.address.label, error_cell(row.relative_error), error_cell(row.max_abs_error), note


def suspect_table(result: SetDiff) -> Markup:
    return grid(SUSPECT_COLUMNS, map(suspect_row, result.suspects))


def brief_suspect_row(suspect: Suspect) -> tuple[object, ...]:
    return suspect_row(suspect)[:2]


def brief_tensor_row(row: TensorDiff) -> tuple[object, ...]:
    name, error, _, note = tensor_row(row)
    return name, error, note


def not_compared(result: SetDiff) -> Markup:
    """A table of what only one side has or could not be read, or nothing."""
    rows: list[tuple[object, str]] = [("", failure) for failure in result.failures]
    rows += [(code(name), "only A has it") for name in result.only_a]
    rows += [(code(name), "only B has it") for name in result.only_b]
    rows += [(code(skipped.name), skipped.reason) for skipped in result.skipped]
    return grid(("Name", "Why"), rows) if rows else Markup()


def _heatmaps(pictures: Pictures) -> list[Any]:
    from ..plots.heatmap import heatmap
    from ..plots.theme import ERROR_SCALE

    difference = heatmap(pictures.difference, palette=ERROR_SCALE)
    return ["A", heatmap(pictures.a), "B", heatmap(pictures.b), "|B − A|", difference]
