"""The model browser: an outline's groups, which open and close, and a search of its nodes."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

import param
from markupsafe import Markup
from panel.custom import JSComponent

from nanscope.engine.reports.outline import Outline
from nanscope.engine.wording import and_more, printable

from ..markup.elements import badge, code, html, join, muted
from ..markup.resources import asset, script
from ..plots.graph.drawing import TONES, Drawing
from ..plots.graph.groups import Grouping
from ..present.search import Match, Search

_LISTED_MATCHES = 30
_HEIGHT = "clamp(340px, 100vh - 190px, 580px)"


class _Browsed:
    """One outline, and what is worked out from it."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.grouping = Grouping(outline)
        self.drawing = Drawing(self.grouping)
        self.key = self.drawing.key()

    @cached_property
    def search(self) -> Search:
        return Search(self.outline)


class ModelBrowser(JSComponent):
    """`on_choose` gets the position of a node that the user picks, and the tensor if one was."""

    scene = param.String(default="{}", doc="JSON, in whose markup every name is escaped already.")

    _esm = script("graph")
    _stylesheets = [asset("styles/graph.css")]  # noqa: RUF012 (Panel's own attribute)

    def __init__(self, on_choose: Callable[[int, str | None], None]) -> None:
        super().__init__(sizing_mode="stretch_width", margin=0, styles={"--ns-height": _HEIGHT})
        self.chosen: int | None = None
        self._on_choose = on_choose
        self._browsed = _Browsed(Outline())
        self._opened: set[int] = set()
        self._outlines = self._visits = 0  # by these the page knows when to move its view

    @property
    def outline(self) -> Outline:
        return self._browsed.outline

    def browse(self, outline: Outline) -> None:
        """Take another outline, with every group closed. `go_to` then draws it."""
        self._browsed, self._opened, self.chosen = _Browsed(outline), set(), None
        self._outlines += 1

    def go_to(self, position: int | None) -> None:
        """Mark a node, open the groups around it, and bring it into view."""
        self.chosen = position
        self._opened |= self._browsed.grouping.around(position)
        self._visits += 1
        self._draw()

    def toggle(self, group: int) -> None:
        self._opened ^= {group}
        self._draw()

    def _handle_msg(self, data: Any) -> None:
        match data:
            case {"node": int(position)} if position in range(len(self.outline.nodes)):
                self._on_choose(position, None)
            case {"group": int(group)}:
                self.toggle(group)
            case {"search": str(query)}:
                self._list(query)
            case {"open": str(query), "match": int(index)}:
                if found := self._browsed.search.find(query)[index : index + 1]:
                    self._on_choose(*found[0])
                else:
                    self._list(query, stays=True)

    def _draw(self) -> None:
        grouping, chosen = self._browsed.grouping, self.chosen
        around = [] if chosen is None else [*grouping.home(chosen).outward()][-2::-1]
        scene = {
            "drawing": self._browsed.drawing.svg(self._opened, chosen),
            "key": self._browsed.key,
            "trail": [(group.number, printable(group.title)) for group in around],
            "chosen": chosen,
            "outline": self._outlines,
            "visit": self._visits,
        }
        self.scene = json.dumps(scene)

    def _list(self, query: str, *, stays: bool = False) -> None:
        found = self._browsed.search.find(query)
        rows = [self._row(one, i == 0) for i, one in enumerate(found[:_LISTED_MATCHES])]
        remark = and_more(len(found) - len(rows)) if found else "Nothing matches."
        if remark and query.strip():
            rows.append(html("<p>{}</p>", muted(remark)))
        self._send_msg({"search": query, "matches": str(join(rows)), "stays": stays})

    def _row(self, found: Match, is_first: bool) -> Markup:
        node = self.outline.nodes[found.position]
        address, state = node.address, node.mark.state
        is_tensor = found.tensor not in (None, address.name)
        kind = f"tensor of {address.name}" if is_tensor else address.op_type or address.kind
        return html(
            '<div role="option" aria-selected="{}">{} {} {}</div>',
            str(is_first).lower(),
            code(found.tensor if is_tensor else address.label),
            muted(" in ".join([kind, *reversed(address.within)])),
            badge(state, TONES[state]) if state.is_notable else "",
        )
