"""Walking from one bad value to the next, in C order."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from . import kernel
from .arrays import Stored, as_stored
from .chunks import flattened, pieces
from .results import ALL_KINDS, Kind, Location

# Places are worked out this many elements at a time, since a caller seldom wants them all.
_BATCH = 1 << 14


def locations(
    x: object,
    kinds: tuple[Kind, ...] = ALL_KINDS,
    *,
    start: int = 0,
    backwards: bool = False,
    plain: bool = False,
) -> Iterator[Location]:
    """The bad values from flat index `start` on; `backwards`, those before it, nearest first."""
    tensor = as_stored(x)
    if tensor.is_integer:
        return
    count, mask = (kernel.plain_tally, kernel.plain_mask) if plain else (kernel.tally, kernel.mask)
    for offset, piece in _pieces_from(tensor, start, backwards):
        chunk = flattened(piece)
        if not any(n for kind, n in zip(ALL_KINDS, count(chunk), strict=True) if kind in kinds):
            continue
        flags = mask(chunk, kinds)
        cut = max(start - offset, 0)
        flags[slice(cut, None) if backwards else slice(cut)] = False
        step = -1 if backwards else 1
        for at in range(0, flags.size, _BATCH)[::step]:
            places = at + np.flatnonzero(flags[at : at + _BATCH])[::step]
            values = chunk.holding(chunk.data[places]).values()
            for place, value in zip(places, values, strict=True):
                index = offset + int(place)
                yield Location(
                    index, unravel(index, tensor.shape), _plain(value), kernel.kind_of(value)
                )


def neighbour(
    x: object,
    flat_index: int | None,
    kinds: tuple[Kind, ...] = ALL_KINDS,
    *,
    backwards: bool = False,
) -> Location | None:
    """The next (or previous) bad value after `flat_index`, wrapping round; None if none."""
    tensor = as_stored(x)
    edge = tensor.data.size if backwards else 0
    starts = [edge] if flat_index is None else [flat_index + (not backwards), edge]
    for start in starts:
        if found := next(locations(tensor, kinds, start=start, backwards=backwards), None):
            return found
    return None


def unravel(flat_index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The coordinates of an index in C order, as Python integers."""
    coordinates = []
    for size in reversed(shape):
        flat_index, index = divmod(flat_index, size)
        coordinates.append(index)
    return tuple(reversed(coordinates))


def _pieces_from(tensor: Stored, start: int, backwards: bool) -> Iterator[tuple[int, Stored]]:
    earlier = []
    offset = 0
    for piece in pieces(tensor):
        if backwards:
            if offset >= start:
                break
            earlier.append((offset, piece))
        elif offset + piece.data.size > start:
            yield offset, piece
        offset += piece.data.size
    yield from reversed(earlier)


def _plain(value: np.inexact) -> float | complex:
    return complex(value) if isinstance(value, np.complexfloating) else float(value)
