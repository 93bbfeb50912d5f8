"""Pieces of HTML for the dashboard and saved pages. A plain string is always shown as text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real
from typing import LiteralString

from markupsafe import Markup

from nanscope.engine.reports.base import Report, Verdict
from nanscope.engine.tensors.results import Counts, by_kind
from nanscope.engine.wording import counted, figure, printable

from ..workspace.uploads import without_upload_folders
from .symbols import SYMBOLS

MAX_GRID_ROWS = 1000
_WARNINGS_IN_SIGHT = 3
_BREAK = re.compile(r"(?<=/)|(?<=\D\.)|(?<=\.)(?!\d)")
_NEVER_WRAPS = 24  # letters


class Tone(StrEnum):
    """A meaning that has a colour; each is a class in the stylesheet."""

    GOOD = "good"
    BAD = "bad"
    WARN = "warn"
    INFO = "info"
    MUTED = "muted"
    NAN = "nan"
    POS_INF = "pos-inf"
    NEG_INF = "neg-inf"


@dataclass(frozen=True, slots=True)
class TableCell:
    """A table cell. One that sorts by a number is aligned as a number."""

    text: str
    tone: Tone | None = None
    sort: float | None = None

    @classmethod
    def of(cls, value: object) -> TableCell:
        if isinstance(value, TableCell):
            return value
        if isinstance(value, bool | str) or not isinstance(value, float | Real):
            return cls("" if value is None else str(value))
        number = float(value)
        if not math.isfinite(number):
            return cls(SYMBOLS["nan" if math.isnan(number) else f"{number:+}"].label, sort=number)
        text = f"{int(value):,}" if isinstance(value, Integral) else figure(number, 4)
        return cls(text, sort=number)


def error_cell(error: float | None, digits: int = 3) -> TableCell:
    """The cell for a relative or absolute error; empty if none was measured."""
    text = "" if error is None else figure(error, digits).replace("+Inf", "∞")
    return TableCell(text, sort=error)


def check_cell(problem: str | None) -> TableCell:
    """The cell for the outcome of a comparison: what is wrong, or else that it agrees."""
    return TableCell(problem, Tone.BAD) if problem else TableCell("agrees", Tone.GOOD)


def for_page(text: str) -> str:
    return printable(without_upload_folders(text))


def html(template: LiteralString, *values: object) -> Markup:
    """Fill each `{}` of our own `template` with a value, as text unless it is Markup already."""
    shown = (value if isinstance(value, Markup) else for_page(str(value)) for value in values)
    return Markup(template).format(*shown)


def join(parts: Iterable[object], separator: str = "") -> Markup:
    return html("{}", separator).join(html("{}", part) for part in parts)


def code(name: object) -> Markup:
    return html('<code class="ns-name">{}</code>', breakable(name))


def breakable(name: object) -> Markup:
    """A name that wraps after a dot or a slash, rather than inside a word or a number."""
    if isinstance(name, Markup):
        return name
    parts = _BREAK.split(for_page(str(name)))
    return Markup("<wbr>").join(parts if sum(map(len, parts)) > _NEVER_WRAPS else ["".join(parts)])


def muted(text: object) -> Markup:
    return html('<span class="ns-muted">{}</span>', text)


def badge(text: object, tone: Tone = Tone.MUTED) -> Markup:
    return html('<span class="ns-badge ns-tone-{}">{}</span>', tone, text)


def swatch(colour: str, label: str, *, glyph: str = "■") -> Markup:
    return html('<span style="color: {}">{}</span>&nbsp;{}', colour, glyph, label)


def notice(text: str, tone: Tone = Tone.INFO) -> Markup:
    lines = Markup("<br>").join(html("{}", line) for line in text.split("\n"))
    role = "alert" if tone is Tone.BAD else "note"
    return html('<div class="ns-notice ns-tone-{}" role="{}">{}</div>', tone, role, lines)


def placeholder(title: str, hint: str) -> Markup:
    """What a view shows while it has nothing else: what to open."""
    return html('<div class="ns-placeholder"><strong>{}</strong><p>{}</p></div>', title, hint)


def facts(values: Mapping[str, object]) -> Markup:
    pairs = (
        html("<div><dt>{}</dt><dd>{}</dd></div>", label, _fact(value))
        for label, value in values.items()
    )
    return html('<dl class="ns-facts">{}</dl>', join(pairs))


def counts(found: Counts) -> Markup:
    """A badge for each kind of bad value that is present."""
    present = ((SYMBOLS[kind], n) for kind, n in by_kind(found).items() if n)
    badges = [badge(f"{one.glyph} {n:,} {one.label}", Tone(one.tone)) for one, n in present]
    return join(badges, " ") if badges else badge("all finite", Tone.GOOD)


def banner(report: Report) -> Markup:
    return verdict_banner(report.verdict, report.headline, report.warnings)


def spelled(verdict: Verdict) -> str:
    """A verdict as a reader knows it, where JSON has `non_finite`."""
    return verdict.replace("_", "-")


def verdict_banner(verdict: Verdict, headline: str, warnings: Sequence[str] = ()) -> Markup:
    items = [html("<li>{}</li>", warning) for warning in warnings]
    listed = html("<ul>{}</ul>", join(items)) if items else Markup()
    if len(items) > _WARNINGS_IN_SIGHT:
        summary = counted(len(items), "warning")
        listed = html("<details><summary>{}</summary>{}</details>", summary, listed)
    return html(
        '<div class="ns-banner ns-tone-{}" role="status" data-verdict="{}">'
        '<span class="ns-verdict">{}</span> <div><p>{}</p>{}</div></div>',
        _verdict_tone(verdict),
        verdict,
        spelled(verdict),
        headline,
        listed,
    )


def grid(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A static table, which says how many rows it leaves out."""
    every = list(rows)
    shown = every[:MAX_GRID_ROWS]
    numeric = {i for row in shown for i, v in enumerate(row) if TableCell.of(v).sort is not None}
    kinds = ["ns-number" if i in numeric else "" for i in range(len(columns))]
    head = join(html('<th class="{}">{}</th>', *pair) for pair in zip(kinds, columns, strict=True))
    body = join(html("<tr>{}</tr>", join(map(_grid_cell, row, kinds))) for row in shown)
    table = html(
        '<div class="ns-grid"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>',
        head,
        body,
    )
    if left_out := len(every) - len(shown):
        table += html("<p>{}</p>", muted(f"and {counted(left_out, 'more row')}"))
    return table


def _grid_cell(value: object, kind: str) -> Markup:
    cell = TableCell.of(value)
    tone = f"ns-toned ns-tone-{cell.tone}" if cell.tone else ""
    content = breakable(value) if isinstance(value, str) else cell.text
    return html('<td class="{} {}">{}</td>', kind, tone, content)


def _fact(value: object) -> object:
    return value if isinstance(value, Markup) else TableCell.of(value).text


def _verdict_tone(verdict: Verdict) -> Tone:
    if verdict.is_good:
        return Tone.GOOD
    return Tone.WARN if verdict in (Verdict.SUSPECT, Verdict.INCOMPLETE) else Tone.BAD
