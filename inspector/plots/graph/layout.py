"""Boxes of any size in layers, top to bottom. `fast_sugiyama` gives the layers and their order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fast_sugiyama import from_edges

Point = tuple[float, float]
Size = tuple[float, float]
Edge = tuple[int, int]

_GAP_X, _GAP_Y = 14, 22
_PITCH = 150  # between neighbours in a layer, before their widths are known
_NARROWEST_ROW = 320  # unconnected parts stand side by side up to this width
# An edge takes room in each layer that it crosses. Past so many crossings, it goes straight.
_MOST_CROSSINGS = 20_000


@dataclass(frozen=True, slots=True)
class Layout:
    size: Size
    corners: dict[int, Point]  # the top left of each box
    routes: list[list[Point]]  # the points of each edge


class _Part(NamedTuple):
    """Connected boxes. A negative vertex is a place where an edge crosses a layer."""

    layers: list[list[tuple[int, float]]]  # each vertex with its x, from left to right
    paths: list[list[int]]


def lay_out(sizes: Sequence[Size], edges: Iterable[Edge]) -> Layout:
    """Place boxes, which are in execution order. An edge that runs back does not move them."""
    every, ranked, crossings = set(edges), [], 0
    for source, target in sorted(every, key=lambda edge: (edge[1] - edge[0], edge)):
        if source < target and (crossings := crossings + target - source) <= _MOST_CROSSINGS:
            ranked.append((source, target))
    packed = _packed([_stretched(part, sizes) for part in _parts(len(sizes), tuple(ranked))])

    def end(box: int, depth: float) -> Point:
        (x, y), (width, height) = packed.corners[box], sizes[box]
        return x + width / 2, y + height * depth

    straight = [[end(source, 1), end(target, 0)] for source, target in sorted(every - {*ranked})]
    return Layout(packed.size, packed.corners, packed.routes + straight)


@lru_cache(maxsize=256)  # the layers of a model repeat, and a box must stay put when it is chosen
def _parts(count: int, edges: tuple[Edge, ...]) -> list[_Part]:
    # The library numbers its own vertices after ours, so ours must leave no gaps.
    boxes = sorted({box for edge in edges for box in edge})
    numbers = {box: number for number, box in enumerate(boxes)}
    numbered = [(numbers[source], numbers[target]) for source, target in edges]
    parts = [_Part([[(box, 0.0)]], []) for box in range(count) if box not in numbers]

    def vertex(number: int | str) -> int:
        return boxes[int(number)] if int(number) < len(boxes) else -int(number)

    found = from_edges(numbered, vertex_spacing=_PITCH, dummy_vertices=True) if edges else []
    for places, _, _, links in found:
        layers = defaultdict(list)
        for number, (x, y) in sorted(places, key=lambda place: (-place[1][1], place[1][0])):
            layers[y].append((vertex(number), float(x)))
        steps = [(vertex(source), vertex(target)) for source, target in links or ()]
        parts.append(_Part(list(layers.values()), list(_paths(steps))))
    return sorted(parts, key=lambda part: min(v for row in part.layers for v, _ in row if v >= 0))


def _paths(steps: list[Edge]) -> Iterator[list[int]]:
    onward = {source: target for source, target in steps if source < 0}
    for path in ([source, target] for source, target in steps if source >= 0):
        while path[-1] < 0:
            path.append(onward[path[-1]])
        yield path


def _stretched(part: _Part, sizes: Sequence[Size]) -> Layout:
    """Give each layer the height of its tallest box, and push the others away from its widest."""
    centres: dict[int, float] = {}
    spans: dict[int, tuple[float, float]] = {}
    widths = {v: sizes[v][0] if v >= 0 else 0 for layer in part.layers for v, _ in layer}
    top = 0.0
    for layer in part.layers:
        centres.update(layer)
        row = [vertex for vertex, _ in layer]
        widest = row.index(max(row, key=widths.__getitem__))
        for side, outward in ((1, row[widest:]), (-1, row[widest::-1])):
            for near, far in pairwise(outward):
                least = (widths[near] + widths[far]) / 2 + (_GAP_X if max(near, far) >= 0 else 4)
                centres[far] = centres[near] + side * max(
                    least, side * (centres[far] - centres[near])
                )
        height = max((sizes[vertex][1] for vertex in row if vertex >= 0), default=0)
        spans |= {v: (top, top + (sizes[v][1] if v >= 0 else height)) for v in row}
        top += height + _GAP_Y
    left = min(centres[v] - widths[v] / 2 for v in centres)
    right = max(centres[v] + widths[v] / 2 for v in centres)
    corners = {v: (centres[v] - widths[v] / 2 - left, spans[v][0]) for v in centres if v >= 0}
    routes = [[(centres[v] - left, y) for v in path for y in spans[v]][1:-1] for path in part.paths]
    return Layout((right - left, top - _GAP_Y), corners, routes)


def _packed(parts: list[Layout]) -> Layout:
    """Unconnected parts, in rows."""
    limit = max([_NARROWEST_ROW, *(part.size[0] for part in parts)])
    corners: dict[int, Point] = {}
    routes: list[list[Point]] = []
    left = top = width = height = 0.0
    for part in parts:
        if left and left + part.size[0] > limit:
            left, top = 0, height + _GAP_X
        corners |= {box: (x + left, y + top) for box, (x, y) in part.corners.items()}
        routes += [[(x + left, y + top) for x, y in route] for route in part.routes]
        width, height = max(width, left + part.size[0]), max(height, top + part.size[1])
        left += part.size[0] + _GAP_X
    return Layout((width, height), corners, routes)
