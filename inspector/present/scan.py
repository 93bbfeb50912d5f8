"""The saved page of a scan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup

from nanscope.engine.access import ANY_FILE
from nanscope.engine.analysis.scan.overview import layers, worst_first
from nanscope.engine.analysis.scan.reopening import Reopener
from nanscope.engine.analysis.scan.report import ScanReport, TensorScan, passed_over_line
from nanscope.engine.errors import NanscopeError
from nanscope.engine.tensors.pattern import describe_bad_values
from nanscope.engine.tensors.pooling import pool
from nanscope.engine.tensors.results import ALL_KINDS, Kind, by_kind, format_coordinates
from nanscope.engine.wording import and_more, counted

from ..markup.elements import TableCell, Tone, code, counts, grid, html, join, muted, notice
from ..markup.symbols import SYMBOLS
from .content import Section

_PICTURES = 6
_PROBLEMS = 20
_PASSED_OVER = 20
_NONE, _NOT_NUMBERS = (TableCell(text, Tone.MUTED, sort=0) for text in ("none", "not numbers"))

# A tensor's values and the names of its axes.
Loader = Callable[[TensorScan], tuple[object, Sequence[str | None]]]


def file_loader(reopener: Reopener) -> Loader:
    def load(scan: TensorScan) -> tuple[object, Sequence[str | None]]:
        tensor = reopener.tensor(scan)
        return tensor.read(), tensor.axis_names

    return load


def sections(
    report: ScanReport, load: Loader | None = None, *, chosen: TensorScan | None = None
) -> list[Section]:
    """The page's sections. Without `load`, pictures come from the files, with our own rights."""
    load = load or file_loader(Reopener(report, ANY_FILE))
    tensors = worst_first(report.tensors)
    found = [Section("Not read", [problems(report)])] if report.errors else []
    if report.passed_over:
        found.append(Section("Passed over", [passed_over(report)]))
    bad = [tensor for tensor in tensors if tensor.counts.has_issues]
    pictured = [*filter(None, [chosen]), *(t for t in bad[:_PICTURES] if t is not chosen)]
    found += [Section(tensor.name, _details(tensor, load)) for tensor in pictured]
    if len(by_layer := layers(report.tensors)) > 1:
        # The plotting libraries take seconds to import, so only a page with plots does.
        from ..plots.overview import bad_share_by_layer, largest_by_layer

        shares = [bad_share_by_layer(by_layer, height=180)] if bad else []
        found.append(Section("Layer by layer", [*shares, largest_by_layer(by_layer, height=180)]))
    if tensors:
        rows = ((*row, t.dtype) for row, t in zip(table_rows(tensors), tensors, strict=True))
        found.append(
            Section("Tensors, worst first", [grid((*table_columns(tensors), "Type"), rows)])
        )
    return found


def table_columns(tensors: Sequence[TensorScan]) -> list[str]:
    """The table's headings. Each kind of bad value that occurs has a column."""
    kinds = [SYMBOLS[kind].label for kind in _kinds_in(tensors)]
    return ["Tensor", "Shape", *(kinds or ["Bad"]), "Largest"]


def table_rows(tensors: Sequence[TensorScan]) -> list[tuple[object, ...]]:
    """A row under `table_columns` for each tensor."""
    kinds = _kinds_in(tensors) or ALL_KINDS[:1]
    shape_cell = cache(_shape_cell)  # thousands of tensors have few shapes
    many_files = len({tensor.file for tensor in tensors}) > 1
    return [
        (
            f"{tensor.name} · {_file_name(tensor.file)}" if many_files else tensor.name,
            shape_cell(tensor.shape, tensor.counts.total_elements),
            *(_bad_values(tensor, kind) for kind in kinds),
            tensor.largest if tensor.counts.total_elements > tensor.counts.total_issues else None,
        )
        for tensor in tensors
    ]


def problems(report: ScanReport) -> Markup:
    """What could not be read, or nothing."""
    lines = [error.message for error in report.errors[:_PROBLEMS]]
    if more := len(report.errors) - len(lines):
        lines.append(f"and {counted(more, 'more problem')}, which `nanscope scan` lists")
    return notice("\n".join(lines), Tone.BAD) if lines else Markup()


def passed_over(report: ScanReport) -> str:
    return passed_over_line(report, limit=_PASSED_OVER)


def describe(tensor: TensorScan) -> Markup:
    return muted(f"{tensor.dtype} {format_coordinates(tensor.shape)} in {_file_name(tensor.file)}")


def _file_name(file: Path) -> str:
    """A distributed checkpoint is known by its folder, and not by the metadata in that."""
    return f"{file.absolute().parent.name}/" if file.name.endswith(".metadata") else file.name


def _kinds_in(tensors: Sequence[TensorScan]) -> list[Kind]:
    found = [by_kind(tensor.counts) for tensor in tensors if tensor.counts.has_issues]
    return [kind for kind in ALL_KINDS if any(each[kind] for each in found)]


def _shape_cell(shape: tuple[int, ...], size: int) -> TableCell:
    return TableCell("×".join(map(str, shape)) or "scalar", sort=size)


def _bad_values(tensor: TensorScan, kind: Kind) -> TableCell:
    if tensor.counts.has_issues and (count := by_kind(tensor.counts)[kind]):
        return TableCell(f"{SYMBOLS[kind].glyph} {count:,}", Tone(SYMBOLS[kind].tone), count)
    checked = tensor.counts.total_elements or 0 in tensor.shape
    return _NONE if checked else _NOT_NUMBERS


def _details(tensor: TensorScan, load: Loader) -> list[Any]:
    from ..plots.heatmap import heatmap

    places = join((code(location) for location in tensor.locations), ", ")
    places += and_more(tensor.counts.total_issues - len(tensor.locations))
    heading = html("<p>{} {}</p><p>{}</p>", counts(tensor.counts), describe(tensor), places)
    try:
        values, names = load(tensor)
        picture = pool(values, axis_names=names)
        pattern = [f"Pattern: {describe_bad_values(values, names)}."] if tensor.locations else []
    except NanscopeError as error:
        return [heading, muted(f"No picture: {error}")]
    return [heading, *pattern, heatmap(picture)]
