"""The saved page of a trace, and the pieces that the Trace tab shares with it."""

from __future__ import annotations

from pathlib import PurePath

from markupsafe import Markup

from nanscope.engine.analysis.trace import text
from nanscope.engine.analysis.trace.report import TraceReport
from nanscope.engine.analysis.trace.results import Fate, Forecast, Origin, SetTrace, fate_rank
from nanscope.engine.watch.results import WatchOrigin
from nanscope.engine.watch.text import rows_sentence
from nanscope.engine.wording import number

from ..markup.elements import (
    TableCell,
    Tone,
    breakable,
    code,
    grid,
    html,
    join,
    muted,
    notice,
    spelled,
)
from .content import Section
from .outlines import around, traced

ORIGIN_COLUMNS = ("Origin", "Cause", "Fate", "Values")
_FATE_TONES = {Fate.REACHES_OUTPUT: Tone.BAD, Fate.MASKED: Tone.MUTED}
_HEADROOM_ROWS = 8


def sections(report: TraceReport) -> list[Section]:
    from ..plots.heatmap import heatmap
    from ..plots.magnitudes import key, magnitudes, plotted

    trace = report.worst
    found = [Section("Failure", [notice(trace.failure, Tone.BAD)])] if trace.failure else []
    if trace.primary is not None:
        blocks = [story(trace.primary, trace, report.provenance.provider)]
        pictures = [heatmap(report.picture)] if report.picture else []
        found.append(Section("Primary origin", [*blocks, *pictures]))
        outline = traced(report.outline, trace.timeline)
        found += around(outline, outline.position_of(trace.primary.address))
    if plotted(trace.timeline):
        found.append(
            Section(
                "Largest magnitude", [key(trace.timeline), magnitudes(trace.timeline, trace.parts)]
            )
        )
    if trace.origins:
        rows = ((*origin_row(origin), origin.detail) for origin in worst_first(trace))
        found.append(Section("Origins", [grid((*ORIGIN_COLUMNS, "First bad place"), rows)]))
    if trace.forecast:
        found.append(Section("Forecast", [forecast_tables(trace.forecast)]))
    if len(report.sets) > 1:
        sets = (
            (one.label, spelled(one.verdict), one.primary and one.primary.address.label)
            for one in report.sets
        )
        found.append(Section("Input sets", [grid(("Inputs", "Verdict", "Primary origin"), sets)]))
    return found


def worst_first(trace: SetTrace) -> list[Origin]:
    return sorted(trace.origins, key=lambda one: (one is not trace.primary, fate_rank(one.fate)))


def origin_row(origin: Origin) -> tuple[object, ...]:
    tone = _FATE_TONES.get(origin.fate, Tone.WARN) if origin.fate else Tone.WARN
    fate = TableCell(text.fate_label(origin), tone)
    name = origin.id + origin.address.label.removeprefix(origin.name)
    return (
        name,
        origin.cause.replace("_", " "),
        fate,
        origin.wrong_count or origin.counts.total_issues,
    )


def story(origin: Origin, trace: SetTrace, provider: str | None) -> Markup:
    lines = [
        html("<b>{}</b>: {}", breakable(text.action(origin)), origin.detail),
        *(_source(origin) if isinstance(origin, WatchOrigin) else ()),
        text.place_sentence(origin),
        breakable(text.fate_sentence(origin)),
        text.plain_run_sentence(trace, provider) if origin is trace.primary else "",
        html("<b>Advice:</b> {}", text.advice(origin)),
        text.whereabouts(origin) and muted(text.whereabouts(origin)),
    ]
    return html('<div class="ns-story">{}</div>', join(html("<p>{}</p>", x) for x in lines if x))


def _source(origin: WatchOrigin) -> list[Markup | str]:
    """The user's line, under its file's name: the last line of a story has the whole path."""
    line = PurePath(origin.source or "").name
    return [line and html("<b>{}</b> {}", line, code(origin.code)), rows_sentence(origin)]


def forecast_tables(forecast: Forecast) -> Markup:
    rows = (
        (
            code(row.address.label),
            row.largest,
            TableCell(f"{number(row.headroom)}×", sort=row.headroom),
        )
        for row in forecast.headroom[:_HEADROOM_ROWS]
    )
    parts = [grid(("Tensor", "Largest in float32", f"Headroom in {forecast.dtype}"), rows)]
    if forecast.flushed:
        flushed = ((code(row.address.label), row.largest, row.count) for row in forecast.flushed)
        parts.append(grid(("Flushes to zero", "Largest value lost", "Values"), flushed))
    if forecast.saturated:
        parts.append(
            grid(("Constant that saturates",), ((code(x.label),) for x in forecast.saturated))
        )
    return join(parts)
