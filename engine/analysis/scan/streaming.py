"""Scanning tensors as they come off the disk, a chunk at a time, on a few threads."""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from operator import attrgetter

import numpy as np

from ...errors import FileError
from ...files.failures import reading
from ...files.storage import Extent, Quantised, Shape, Sparse, Stream, Tiled, ZipMember
from ...files.tensor import NamedTensor, Problem
from ...tensors.arrays import Stored, as_stored, from_bits
from ...tensors.chunks import flattened, fold, pieces
from ...tensors.detection import nan_inf_mask, survey
from ...tensors.dtypes import FLOAT_FORMATS, Array
from ...tensors.locating import locations, unravel
from ...tensors.results import ALL_KINDS, SHOWN_LOCATIONS, Counts, Location
from .report import TensorScan
from .small import clean_small_tensors

# Long enough to read in sequence, short enough for threads to share one large tensor.
_SPAN_BYTES = 16 << 20
_DEQUANTISED_VALUES = 1 << 18  # at a time


@dataclass(frozen=True, slots=True)
class _Span:
    """A run of the elements of one tensor, or of one of its tiles, in stored order."""

    number: int
    tensor: NamedTensor
    start: int
    stop: int
    corner: Shape | None = None  # of a tile, in its tensor


@dataclass(frozen=True, slots=True)
class _Found:
    span: _Span
    counts: Counts
    largest: float
    locations: list[Location]
    error: FileError | None = None


def scan_tensors(
    tensors: Sequence[NamedTensor], *, fail_fast: bool, advance: Callable[[int], None]
) -> tuple[list[TensorScan], list[Problem]]:
    """Scan tensors as they are read. `advance` is told each chunk's bytes, from any thread."""
    hit: set[int] = set()
    clean = {} if fail_fast else clean_small_tensors(tensors, advance)

    def work(span: _Span) -> list[_Found]:
        found = _scan_span(span, fail_fast, advance)
        if fail_fast and found.counts.has_issues:
            hit.add(span.number)
        return [_in_whole(found, tensors[span.number].shape)]

    def is_wanted(span: _Span) -> bool:
        # A later tile may hold an earlier value.
        return not hit or (span.corner is not None and span.number in hit)

    # Spans start in order and all finish, so the first bad value does not depend on timing.
    results: list[_Found] = fold(
        work,
        takewhile(is_wanted, _spans(pair for pair in enumerate(tensors) if pair[0] not in clean)),
        _extended,
        [],
        nbytes=sum(tensor.nbytes for tensor in tensors),
    )
    parts = defaultdict(list)
    for found in results:
        parts[found.span.number].append(found)
    scans = []
    problems = []
    for number in sorted([*parts, *clean]):
        if number in clean:
            scans.append(clean[number])
            continue
        tensor = tensors[number]
        if error := next((found.error for found in parts[number] if found.error), None):
            problems.append(Problem.of(tensor.file, error))
            continue
        scans.append(_merged(tensor, parts[number]))
        if fail_fast and scans[-1].counts.has_issues:
            scans[-1] = _only_first(scans[-1])
            break
    return scans, list(dict.fromkeys(problems))


def _extended(found: list[_Found], more: list[_Found]) -> list[_Found]:
    found = found or []  # every thread starts from the same empty list
    found += more
    return found


def _spans(numbered: Iterable[tuple[int, NamedTensor]]) -> Iterator[_Span]:
    for number, tensor in numbered:
        if isinstance(tensor.storage, Tiled) and tensor.size:
            for corner, tile in tensor.storage.tiles():
                yield from (_Span(number, tile, *run, corner) for run in _runs(tile))
        else:
            yield from (_Span(number, tensor, *run) for run in _runs(tensor))


def _runs(tensor: NamedTensor) -> Iterator[tuple[int, int]]:
    storage, size = tensor.storage, tensor.size
    length = max(1, size)
    if isinstance(storage, Extent) and storage.order == "C" and tensor.is_numeric:
        length = _SPAN_BYTES // storage.carrier.itemsize
    elif isinstance(storage, Quantised):
        length = _SPAN_BYTES // storage.blocks.carrier.itemsize * storage.block_length
    return ((start, min(start + length, size)) for start in range(0, max(1, size), length))


def _scan_span(span: _Span, fail_fast: bool, advance: Callable[[int], None]) -> _Found:
    tensor = span.tensor
    if isinstance(tensor.storage, Quantised):
        return _scan_blocks(span, tensor.storage, advance)
    is_fortran = isinstance(tensor.storage, Stream) and tensor.storage.order == "F"
    counts, largest = Counts(), 0.0
    first: list[Location] = []
    try:
        for chunk in _chunks(span):
            start = span.start + counts.total_elements
            found, magnitude = survey(chunk)
            counts, largest = counts + found, max(largest, magnitude)
            if found.has_issues and is_fortran:
                first = _earliest([*first, *_locate_fortran(chunk, start, tensor.shape)])
            elif found.has_issues and len(first) < SHOWN_LOCATIONS:
                first += _locate(chunk, start, tensor)
            advance(chunk.data.nbytes)
            if first and fail_fast and not is_fortran:
                break
    except FileError as error:
        return _Found(span, counts, largest, first, error)
    return _Found(span, counts, largest, first)


def _scan_blocks(span: _Span, storage: Quantised, advance: Callable[[int], None]) -> _Found:
    """Dequantises only the blocks whose scales say that they matter."""
    counts, largest = Counts(), 0.0
    first: list[Location] = []
    start, length = span.start, storage.block_length
    try:
        with reading(span.tensor.file):
            for rows in storage.rows(span.start, span.stop):
                telling = storage.telling(rows)
                for at in range(0, len(telling), step := _DEQUANTISED_VALUES // length):
                    chosen = telling[at : at + step]
                    values = as_stored(storage.dequantise(rows[chosen]).reshape(-1))
                    found, magnitude = survey(values)
                    counts, largest = counts + found, max(largest, magnitude)
                    if found.has_issues and len(first) < SHOWN_LOCATIONS:
                        bad = list(islice(locations(values), SHOWN_LOCATIONS))
                        block, within = np.divmod([one.flat_index for one in bad], length)
                        places = start + chosen[block] * length + within
                        first += _moved(bad, places, span.tensor.shape)
                start += len(rows) * length
                advance(len(rows) * length * values.data.itemsize)
    except FileError as error:
        return _Found(span, counts, largest, first, error)
    return _Found(span, counts, largest, first)


def _in_whole(found: _Found, shape: Shape) -> _Found:
    """What was found in a tile, at its coordinates in the whole tensor."""
    if not (found.span.corner and found.locations):
        return found
    coordinates = np.array([one.coordinates for one in found.locations]) + found.span.corner
    places = np.asarray(np.ravel_multi_index(tuple(coordinates.T), shape))
    return replace(found, locations=_moved(found.locations, places, shape))


def _chunks(span: _Span) -> Iterator[Stored]:
    tensor, storage = span.tensor, span.tensor.storage
    if tensor.dtype.startswith("void"):
        raise FileError(
            f"{tensor.file}: {tensor.name!r} is opaque bytes ({tensor.dtype}), which is how numpy "
            "saves bfloat16 and float8: name its type with --dtype"
        )
    if not tensor.is_numeric:
        # Only the checksum can show that this text is not numbers under a damaged header.
        if isinstance(storage, ZipMember):
            deque(storage.chunks(span.start, span.stop), maxlen=0)
        return
    with reading(tensor.file):
        if isinstance(storage, Stream):
            for values in storage.chunks(span.start, span.stop):
                is_bits = tensor.dtype in FLOAT_FORMATS
                yield from_bits(values, tensor.dtype) if is_bits else as_stored(values)
        else:
            values = storage.values if isinstance(storage, Sparse) else tensor.read()
            yield from map(flattened, pieces(as_stored(values)))


def _locate(chunk: Stored, start: int, tensor: NamedTensor) -> list[Location]:
    found = list(islice(locations(chunk), SHOWN_LOCATIONS))
    places = np.array([start + location.flat_index for location in found])
    if isinstance(tensor.storage, Sparse):
        places = tensor.storage.places[places]
    return _moved(found, places, tensor.shape)


def _locate_fortran(chunk: Stored, start: int, shape: Shape) -> list[Location]:
    """Any bad value of a Fortran-ordered chunk may be among the first in C order."""
    bad = np.flatnonzero(nan_inf_mask(chunk))
    places = np.asarray(np.ravel_multi_index(np.unravel_index(start + bad, shape, "F"), shape))
    chosen = np.argpartition(places, min(SHOWN_LOCATIONS, bad.size) - 1)[:SHOWN_LOCATIONS]
    return _moved(locations(chunk.holding(chunk.data[bad[chosen]])), places[chosen], shape)


def _moved(found: Iterable[Location], places: Array, shape: Shape) -> list[Location]:
    return [
        replace(location, flat_index=place, coordinates=unravel(place, shape))
        for location, place in zip(found, places.tolist(), strict=True)
    ]


def _earliest(found: Iterable[Location]) -> list[Location]:
    return heapq.nsmallest(SHOWN_LOCATIONS, found, key=attrgetter("flat_index"))


def _merged(tensor: NamedTensor, parts: list[_Found]) -> TensorScan:
    counts = sum((part.counts for part in parts), Counts())
    return TensorScan(
        tensor.file,
        tensor.name,
        tensor.dtype,
        tensor.shape,
        # The zeros of a sparse tensor count as values too.
        replace(counts, total_elements=tensor.size if tensor.is_numeric else 0),
        max(part.largest for part in parts),
        tuple(_earliest(location for part in parts for location in part.locations)),
    )


def _only_first(scan: TensorScan) -> TensorScan:
    first = scan.locations[0]
    nan, pos_inf, neg_inf = (int(kind is first.kind) for kind in ALL_KINDS)
    counts = Counts(nan, pos_inf, neg_inf, scan.counts.total_elements)
    return replace(scan, counts=counts, locations=(first,))
