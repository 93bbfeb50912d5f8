"""The colour and glyph that NaN, +Inf and −Inf have everywhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nanscope.engine.tensors.results import Counts, by_kind


@dataclass(frozen=True, slots=True)
class Symbol:
    """How one kind of bad value looks."""

    label: str
    colour: str
    glyph: str
    marker: str  # the glyph's name in Bokeh
    tone: str  # the colour's name in the stylesheets


# Red, yellow and blue differ in lightness as well as in hue, for colour-blind readers.
SYMBOLS: Mapping[str, Symbol] = {
    "nan": Symbol("NaN", "#f0324b", "✕", "x", "nan"),
    "+inf": Symbol("+Inf", "#ffb800", "▲", "triangle", "pos-inf"),
    "-inf": Symbol("−Inf", "#2196ff", "▼", "inverted_triangle", "neg-inf"),
}


def symbols_of(counts: Counts) -> list[Symbol]:
    """The symbols of the kinds that occur, worst first."""
    return [SYMBOLS[kind] for kind, count in by_kind(counts).items() if count]
