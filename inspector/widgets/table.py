"""A table of text to sort, search and pick a row from."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import param
from panel.custom import JSComponent

from nanscope.engine.wording import printable

from ..markup.elements import TableCell, for_page
from ..markup.resources import script


@dataclass(frozen=True, slots=True)
class EncodedRows:
    """Rows as a `Table` sends them. Many are best encoded off the UI thread."""

    text: str
    length: int

    @classmethod
    def of(cls, rows: Iterable[Sequence[object]]) -> EncodedRows:
        cells = [[*map(_encode, row)] for row in rows]
        return cls(json.dumps(cells, separators=(",", ":")), len(cells))


class Table(JSComponent):
    """A table whose `selected` indexes the rows as they were given, however they are sorted.

    `max_height` is that of the rows: in pixels, or in CSS to follow the window.
    """

    # One string, because Bokeh walks through every list on the page whenever the layout changes.
    payload = param.String()
    selected = param.Integer(default=None, allow_None=True)
    searchable = param.Boolean()
    rows_height = param.String()

    _esm = script("table")

    def __init__(
        self,
        columns: Sequence[str],
        *,
        searchable: bool = False,
        max_height: int | str = 420,
        **params: Any,
    ) -> None:
        super().__init__(
            searchable=searchable,
            rows_height=f"{max_height}px" if isinstance(max_height, int) else max_height,
            **{"sizing_mode": "stretch_width", "margin": 0, **params},
        )
        self.columns = list(columns)
        self._editions = count()
        self.show([])

    @property
    def cells(self) -> list[list[Any]]:
        """For each row, each cell's text, tone and sort key."""
        return list(json.loads(self.payload)["rows"])

    def show(  # type: ignore[override]
        self,
        rows: Iterable[Sequence[object]] | EncodedRows,
        *,
        selected: int | None = 0,
        columns: Sequence[str] | None = None,
    ) -> None:
        """Replace the rows, and forget what was searched for.

        Watchers of `selected` hear of it even if the index stays the same.
        """
        encoded = rows if isinstance(rows, EncodedRows) else EncodedRows.of(rows)
        self.columns = list(columns or self.columns)
        titles = json.dumps([printable(title) for title in self.columns])
        payload = f'{{"edition":{next(self._editions)},"columns":{titles},"rows":{encoded.text}}}'
        chosen = selected if selected is not None and selected < encoded.length else None
        unmoved = chosen == self.selected
        self.param.update(payload=payload, selected=chosen)
        if unmoved:
            self.param.trigger("selected")


def _encode(value: object) -> tuple[str, str, float | None]:
    if isinstance(value, str):
        return for_page(value), "", None
    cell = TableCell.of(value)
    key = cell.sort
    if key is not None and not -1e308 < (key := float(key)) < 1e308:
        # NaN sorts as the worst.
        key = sys.float_info.max if math.isnan(key) else math.copysign(1e308, key)
    return for_page(cell.text), cell.tone or "", key
