"""A fix in words: the answer first."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ...wording import counted, figure, spell_size
from .results import Ground

if TYPE_CHECKING:
    from .report import FixReport


def headline(report: FixReport) -> str:
    """How close and how large the new model is, or why the fix failed."""
    if report.failure is not None:
        return report.failure
    baseline = "a float32 run of its own weights" if report.widened else "float32"
    error = figure(report.relative_error or 0, 2)
    gain = "" if report.converted else ", but no node of it is float16"
    size = f"at {report.size_ratio:.0%} of the size{gain}"
    return f"the new model matches {baseline} (relative error {error}) {size}"


def details(report: FixReport) -> list[str]:
    """The lines under the headline: how many nodes stay float32 and why, and what was written."""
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
    if report.failure is not None:
        return [*lines, "Nothing was written."]
    sets = counted(len(report.sets), "input set")
    lines += [
        "",
        f"Checked by a strict run on {sets} (tolerance {report.tolerance:g}, margin "
        f"{report.margin:g}). --json gives every reason.",
    ]
    if report.output is None or report.sizes is None:
        return [*lines, "Not written yet: call .save(path)."]
    before, after = map(spell_size, report.sizes)
    return [*lines, f"Wrote {report.output} ({after}, from {before})."]
