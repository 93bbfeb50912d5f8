"""A fix in words: the answer first."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ...wording import counted, figure, spell_size
from .results import Ground, KeptName

if TYPE_CHECKING:
    from .report import FixReport


_LAYERS_SHOWN = 5


def headline(report: FixReport) -> str:
    """How close and how large the new model is, or why the fix failed."""
    if report.failure is not None:
        return report.failure
    if report.quantised is not None:
        errors = (
            f"{figure(report.relative_error or 0, 2)}, from {figure(report.error_before or 0, 2)}"
        )
        size = f"at {report.size_ratio:.0%} of the float size"
        return f"the new model matches the float one (relative error {errors}) {size}"
    baseline = "a float32 run of its own weights" if report.widened else "float32"
    error = figure(report.relative_error or 0, 2)
    gain = "" if report.converted else ", but no node of it is float16"
    size = f"at {report.size_ratio:.0%} of the size{gain}"
    return f"the new model matches {baseline} (relative error {error}) {size}"


def out_of_time(report: FixReport) -> str:
    """The headline of a fix that was stopped."""
    text = "time ran out before a model was verified"
    if report.error_before is not None:
        return f"{text}; unrepaired, the relative error is {figure(report.error_before, 2)}"
    if report.relative_error is not None:
        return (
            f"{text}; the last attempt had a relative error of {figure(report.relative_error, 2)}"
        )
    return text


def details(report: FixReport) -> list[str]:
    """The lines under the headline: how many nodes stay float32 and why, and what was written."""
    lines = list(_repaired(report) if report.quantised is not None else _converted(report))
    if report.sets and (steps := report.worst.steps):
        lines += steps.token_lines()
    lines += [str(report.top_choice)] if report.top_choice else []
    lines += [f"Unfinished: {report.unfinished}"] if report.unfinished else []
    if report.failure is not None:
        return [*lines, "Nothing was written."]
    sets = counted(len(report.sets), "input set")
    how = f"a strict run on {sets} (tolerance {report.tolerance:g}, margin {report.margin:g})"
    if report.quantised is not None:
        how = f"strict and plain runs on {sets} (tolerance {report.tolerance:g})"
    lines += [*[""] * bool(lines), f"Checked by {how}. --json gives every reason."]
    lines += [str(report.trial)] if report.trial else []
    if report.output is None or report.sizes is None:
        return [*lines, "Not written yet: call .save(path)."]
    before, after = map(spell_size, report.sizes)
    return [*lines, f"Wrote {report.output} ({after}, from {before})."]


def _repaired(report: FixReport) -> list[str]:
    if not report.kept:
        return []
    layers = {k.effect: k for k in reversed(report.kept) if isinstance(k, KeptName) and k.effect}
    total = counted(len(report.kept) + report.converted, "node")
    back = f"{len(report.kept):,} of {total} are back in float. " * (report.failure is None)
    return [
        f"{back}Quantised alone, these did most harm:",
        *(f"{e:9.2g}  {layers[e].address}" for e in sorted(layers, reverse=True)[:_LAYERS_SHOWN]),
    ]


def _converted(report: FixReport) -> list[str]:
    lines = []
    if report.kept or report.converted:
        state = "are now" if report.lifted else "stay"
        total = counted(len(report.kept) + report.converted, "node")
        count = f"{len(report.kept):,} of {total}"
        if report.failure is None:
            lines.append(f"{count} {state} float32")
        else:
            lines.append(f"The last attempt had {count} in float32")
    counts = Counter(kept.ground for kept in report.kept)
    for ground in filter(counts.get, Ground):
        first = next(kept for kept in report.kept if kept.ground is ground)
        lines.append(f"{counts[ground]:6,} {ground}; first {first.address.label}")
    return lines
