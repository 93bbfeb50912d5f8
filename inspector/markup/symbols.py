"""The colour and glyph that NaN, +Inf and −Inf have everywhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nanscope.engine.tensors.results import Counts, by_kind


@dataclass(frozen=True, slots=True)
class Mark:
    label: str
    colour: str
    glyph: str
    marker: str  # the glyph's name in Bokeh


# Red, yellow and blue differ in lightness as well as in hue, for colour-blind readers.
MARKS: Mapping[str, Mark] = {
    "nan": Mark("NaN", "#f0324b", "✕", "x"),
    "+inf": Mark("+Inf", "#ffb800", "▲", "triangle"),
    "-inf": Mark("−Inf", "#2196ff", "▼", "inverted_triangle"),
}


def marks_of(counts: Counts) -> list[Mark]:
    """The symbols of the kinds that occur, worst first."""
    return [MARKS[kind] for kind, count in by_kind(counts).items() if count]
