"""What a saved page is made of."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nanscope.engine.reports.base import Provenance, Verdict


@dataclass(frozen=True, slots=True)
class Section:
    """A titled part of a page."""

    title: str
    blocks: Sequence[Any]  # each a paragraph of text, Markup, or a static HoloViews element


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    """A saved page, before it is rendered as HTML."""

    title: str
    headline: str
    sections: Sequence[Section]
    verdict: Verdict | None = None
    warnings: Sequence[str] = ()
    stylesheets: Sequence[str] = ()  # beyond the usual, by name
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def file_name(self) -> str:
        return "-".join(re.findall(r"\w+", self.title.lower()))[:100] + ".html"
