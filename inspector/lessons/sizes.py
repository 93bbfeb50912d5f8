"""Pictures of how large values are, on log scales.

They are HTML placed in percentages, so that they stretch to the card while their text does not.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from nanscope.engine.tensors.dtypes import float_format

from ..markup.elements import Tone, html, join
from .notation import number, tone_of

_MOST_TICKS = 8
_DECADES_APART = (1, 2, 3, 5, 10, 20, 100)
_MOST_FIGURES = 12  # bars that are wide enough for their values
_CURVE_TONES = ("info", "good", "warn", "neg-inf", "muted")


@dataclass(frozen=True, slots=True)
class _LogScale:
    low: float
    high: float

    def place(self, value: float) -> float:
        """In percent. What lies outside, 0 and Inf too, stands at the end."""
        inside = min(max(value, self.low), self.high)
        return round(100 * math.log(inside / self.low) / math.log(self.high / self.low), 2)

    def ticks(self, side: str) -> Markup:
        """Evenly spaced powers of ten, measured from the `left` or the `bottom`."""
        first, last = math.ceil(math.log10(self.low)), math.floor(math.log10(self.high))
        step = next(n for n in _DECADES_APART if (last - first) // n < _MOST_TICKS)
        values = (10.0**power for power in range(first, last + 1) if power % step == 0)
        tick = '<span class="ns-tick ns-from-{0}" style="{0}: {1}%">{2}</span>'
        return join(html(tick, side, self.place(value), number(value)) for value in values)


def key(entries: Mapping[str, str]) -> Markup:
    """What each tone stands for."""
    marks = (html('<span><i class="ns-tone-{}"></i>{}</span>', *pair) for pair in entries.items())
    return html('<div class="ns-tones">{}</div>', join(marks))


def lanes(
    rows: Iterable[tuple[str, str, Sequence[float], float | None]],
    within: tuple[float, float],
    headings: Sequence[str],
) -> Markup:
    """Values against the ranges of dtypes, a lane for each row: (label, dtype, values, result).

    The last of the values is a dot, which a line reaches from the first. A result of 0 is marked
    as wrong.
    """
    scale = _LogScale(*within)

    def span(kind: str, start: float, end: float) -> Markup:
        left, right = scale.place(start), round(100 - scale.place(end), 2)
        return html('<i class="{}" style="left: {}%; right: {}%"></i>', kind, left, right)

    def end(value: float, side: str) -> Markup:
        if not scale.low < value < scale.high:
            return Markup()
        template = '<span class="ns-end ns-end-{}" style="left: {}%">{}</span>'
        return html(template, side, scale.place(value), number(value))

    def lane(label: str, dtype: str, values: Sequence[float], result: float | None) -> Markup:
        limits, value = float_format(dtype), values[-1]
        fits = limits.smallest_subnormal <= value <= limits.max
        parts = [
            span("ns-subnormal", limits.smallest_subnormal, limits.max),
            span("ns-normal", limits.smallest_normal, limits.max),
            end(limits.smallest_subnormal, "low"),
            end(limits.max, "high"),
            span("ns-arrow", values[0], value) if values[0] < value else "",
            html(
                '<b class="ns-dot ns-tone-{}" style="left: {}%" title="{}"></b>',
                Tone.GOOD if fits else Tone.BAD,
                scale.place(value),
                number(value),
            ),
        ]
        row = '<div>{}</div><div class="ns-lane">{}</div><div>{}</div>'
        return html(row, _lines(label), join(parts), "" if result is None else _result(result))

    drawn = [lane(*row) for row in rows]
    return html(
        '<div class="ns-picture ns-lanes" style="--lanes: {}">{}{}'
        '<div></div><div class="ns-axis">{}</div></div>',
        len(drawn),
        join(html('<div class="ns-caption">{}</div>', heading) for heading in headings),
        join(drawn),
        scale.ticks("left"),
    )


def curves(lines: Mapping[str, ArrayLike], at: int, x: str, y: str) -> Markup:
    """Each labelled line's values at 1, 2, 3…, drawn boldly as far as `at`."""
    values = {label: np.asarray(line, np.float64) for label, line in lines.items()}
    length = max(line.size for line in values.values())
    across = _LogScale(1, length)
    up = _LogScale(1, 1.3 * max(line.max() for line in values.values()))
    samples = sorted({*np.geomspace(1, length, 150).round().astype(int).tolist(), at})

    def curve(tone: str, label: str) -> Markup:
        line = values[label]
        points = [f"{across.place(n)},{100 - up.place(line[n - 1]):.2f}" for n in samples]
        return html(
            '<div class="ns-curve ns-tone-{}"><svg viewBox="0 0 100 100" '
            'preserveAspectRatio="none"><polyline points="{}"/><polyline points="{}"/></svg>'
            '<b class="ns-dot" style="left: {}%; top: {}%"></b>'
            '<span style="bottom: {}%">{}</span></div>',
            tone,
            " ".join(points),
            " ".join(points[: samples.index(at) + 1]),
            across.place(at),
            round(100 - up.place(line[at - 1]), 2),
            up.place(line[-1]),
            label,
        )

    drawn = [curve(_CURVE_TONES[i % len(_CURVE_TONES)], label) for i, label in enumerate(values)]
    return html(
        '<div class="ns-picture ns-curves"><div class="ns-caption">{}</div>'
        '<div class="ns-plot">{}{}{}</div><div class="ns-caption">{}</div></div>',
        y,
        up.ticks("bottom"),
        across.ticks("left"),
        join(reversed(drawn)),
        x,
    )


def bars(
    nodes: Sequence[tuple[str, float, str]],
    limits: Mapping[str, float],
    meanings: Mapping[str, str],
) -> Markup:
    """A bar for each node, (name, size, tone), under labelled limits. Inf runs off the top.

    `meanings` explains the tones; those that do not occur are left out.
    """
    scale = _LogScale(0.1, 2e6)

    def bar(name: str, size: float, tone: str) -> Markup:
        written = f"{size:.1f}" if 100 <= size < 1000 else number(size)
        return html(
            '<div class="ns-column" title="{}: {}"><i class="ns-tone-{}" style="height: {}%">{}</i>'
            "<span>{}</span></div>",
            name,
            written,
            tone,
            scale.place(size),
            written if len(nodes) <= _MOST_FIGURES else "",
            name.removeprefix("/"),
        )

    limit = '<div class="ns-limit" style="bottom: {}%"><span>{}</span></div>'
    tones = {tone for *_, tone in nodes}
    return html(
        '<div class="ns-picture ns-bars">{}<div class="ns-plot">{}{}{}</div></div>',
        key({tone: meaning for tone, meaning in meanings.items() if tone in tones}),
        scale.ticks("bottom"),
        join(bar(*node) for node in nodes),
        join(html(limit, scale.place(value), label) for label, value in limits.items()),
    )


def _lines(label: str) -> Markup:
    """The first line, and any others smaller."""
    first, *rest = label.split("\n")
    return join([first, *(html("<small>{}</small>", line) for line in rest)])


def _result(value: float) -> Markup:
    tone = Tone.WARN if value == 0 else tone_of(value)
    kind = f"ns-bad ns-tone-{tone}" if tone else ""
    return html('<span class="ns-result {}">{}</span>', kind, number(value))
