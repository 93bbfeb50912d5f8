"""A watch in words. What an origin does, and what becomes of it, are the trace's sentences."""

from __future__ import annotations

from ..analysis.trace import text
from ..analysis.trace.results import Fate
from ..wording import counted, some
from .results import Phase, Watched, WatchOrigin


def headline(watched: Watched) -> str:
    rank = "" if watched.rank is None else f"rank {watched.rank}: "
    return rank + _answer(watched)


def _answer(watched: Watched) -> str:
    primary, harm = watched.primary, watched.harm
    if harm:
        reached = f"NaN or Inf reaches {some(harm.victims, 1)}"
        if primary is None:
            return f"{reached} at step {harm.step}"
        return f"{reached}, because {text.action(primary)} in {primary.moment}"
    if watched.failure and primary:
        return f"the program failed, probably because {text.action(primary)} in {primary.moment}"
    if watched.failure:
        return "the program failed, so the rest of it was not checked"
    if watched.gap:
        return watched.gap
    if not watched.has_values:
        return "the program ran no PyTorch operator on floats and no onnxruntime session"
    seen = [
        watched.operators and counted(watched.operators, "operator"),
        watched.backward_passes and counted(watched.backward_passes, "step"),
    ]
    parts = [" of ".join(part for part in seen if isinstance(part, str))]
    parts += [counted(watched.session_calls, "session call")] * bool(watched.session_calls)
    start = f", from step {watched.first_step}" if watched.first_step else ""
    return f"no harmful NaN or Inf in {' and '.join(filter(None, parts))}{start}"


def source_lines(origin: WatchOrigin) -> list[str]:
    """The user's line and the rows of the batch."""
    lines = []
    if origin.source:
        role = " (the forward line that made this node)" * (origin.phase is Phase.BACKWARD)
        lines += [f"{origin.source}{role}", origin.code and f"    {origin.code}"]
    lines += [f"by way of {origin.via}"] if origin.via else []
    return [*lines, rows_sentence(origin)]


def rows_sentence(origin: WatchOrigin) -> str:
    rows = some([str(row) for row in origin.rows], 8)
    return rows and f"In row{'s' if origin.rows[1:] else ''} {rows} of the batch"


def details(watched: Watched) -> list[str]:
    """The lines under the headline."""
    primary = watched.primary
    blocks = [[watched.failure or ""]]
    if isinstance(primary, WatchOrigin):
        blocks += [source_lines(primary), text.story(primary)[:-1]]  # the last says where again
    listed = (Fate.REACHES_OUTPUT, Fate.MASKED)  # each of the rest has a warning
    others = [one for one in watched.origins if one is not primary and one.fate in listed]
    closing = text.grouped(others, primary, "the JSON")
    if watched.skipped_steps:
        closing.append(f"GradScaler skipped {counted(watched.skipped_steps, 'step')}.")
    blocks.append([*closing, text.advice(primary) if primary else ""])
    return text.paragraphs(blocks)
