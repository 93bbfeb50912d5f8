"""Finding the nodes and tensors of an outline by name, operator or module."""

from __future__ import annotations

from typing import NamedTuple

from nanscope.engine.reports.outline import Outline, OutlineNode


class Match(NamedTuple):
    position: int
    tensor: str | None = None  # the output that matched, if the node itself did not


class Search:
    """Every word must occur, in any case. Exact matches lead, and then the worst nodes."""

    def __init__(self, outline: Outline) -> None:
        self._nodes = outline.nodes
        self._own = [_words(node) for node in self._nodes]
        self._texts = [
            " ".join([own, *node.outputs]).casefold()
            for own, node in zip(self._own, self._nodes, strict=True)
        ]

    def find(self, query: str) -> list[Match]:
        query, words = query.strip(), query.casefold().split()
        found = list(range(len(self._nodes))) if words else []
        for word in words:
            found = [position for position in found if word in self._texts[position]]
        found.sort(key=lambda position: self._order(self._nodes[position], query, words))
        return [Match(position, self._tensor(position, query, words)) for position in found]

    def _order(self, node: OutlineNode, query: str, words: list[str]) -> tuple[object, ...]:
        address, folded = node.address, query.casefold()
        names = (address.name, *node.outputs)
        ends = (address.name, address.module or "", *node.path)
        return (
            query != address.name,
            query not in names,
            all(folded != name.casefold() for name in names),
            (address.op_type or "").casefold() not in words,
            # "layers.1" means that layer before layers.10.
            not any(text.casefold().endswith(word) for text in ends for word in words[:1]),
            node.is_stored,
            node.mark.state.rank if node.mark.state.is_notable else len(type(node.mark.state)),
        )

    def _tensor(self, position: int, query: str, words: list[str]) -> str | None:
        outputs = self._nodes[position].outputs
        if query in outputs:
            return query
        missing = [word for word in words if word not in self._own[position]]
        named = (name for name in outputs if any(word in name.casefold() for word in missing))
        return next(named, None)


def _words(node: OutlineNode) -> str:
    address = node.address
    parts = (address.name, address.op_type, address.module, ".".join(node.path), *address.within)
    return " ".join(filter(None, parts)).casefold()
