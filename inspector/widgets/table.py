"""A table of text to sort, search and pick a row from."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import param
from panel.custom import JSComponent

from nanscope.engine.wording import printable

from ..markup.elements import TableCell
from ..markup.resources import script


class Table(JSComponent):
    """A table whose `selected` indexes the rows as they were given, however they are sorted."""

    columns = param.List()
    # One string, because Bokeh walks through every list on the page whenever the layout changes.
    payload = param.String(default="[]")
    selected = param.Integer(default=None, allow_None=True)
    searchable = param.Boolean()
    rows_height = param.Integer()

    _esm = script("table")

    def __init__(
        self,
        columns: Sequence[str],
        *,
        searchable: bool = False,
        max_height: int = 420,
        **params: Any,
    ) -> None:
        super().__init__(
            columns=[printable(title) for title in columns],
            searchable=searchable,
            rows_height=max_height,
            **{"sizing_mode": "stretch_width", "margin": 0, **params},
        )

    @property
    def cells(self) -> list[list[Any]]:
        """For each row, each cell's text, tone and sort key."""
        return list(json.loads(self.payload))

    def show(self, rows: Iterable[Sequence[object]], *, selected: int | None = 0) -> None:  # type: ignore[override]
        """Replace the rows. Watchers of `selected` hear of it even if the index stays the same."""
        cells = [[_encode(TableCell.of(value)) for value in row] for row in rows]
        chosen = selected if selected is not None and selected < len(cells) else None
        unmoved = chosen == self.selected
        self.param.update(payload=json.dumps(cells), selected=chosen)
        if unmoved:
            self.param.trigger("selected")


def _encode(cell: TableCell) -> list[object]:
    key = cell.sort
    if key is not None:
        # NaN sorts as the worst.
        key = sys.float_info.max if math.isnan(key) else max(-1e308, min(1e308, float(key)))
    return [printable(cell.text), str(cell.tone or ""), key]
