"""Scanning arrays that are in memory, into the same report as files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from ...errors import UsageError
from ...files.tensor import Problem
from ...reports.base import Provenance
from ...tensors.arrays import Stored, as_stored
from ...tensors.detection import survey
from ...tensors.locating import locations
from ...tensors.results import SHOWN_LOCATIONS
from .report import ScanReport, TensorScan

MEMORY = Path("memory")
LARGEST_COPY_BYTES = 2**30


def scan_arrays(
    arrays: Mapping[str, object], *, progress: Callable[[int, int, str], None] | None = None
) -> ScanReport:
    """Scan arrays by name. One that cannot be read is listed in `errors`, and the rest go on."""
    scans, errors = [], []
    for done, (name, array) in enumerate(arrays.items()):
        if progress:
            progress(done, len(arrays), name)
        try:
            tensor = as_stored(array)
        except UsageError as error:
            errors.append(Problem(MEMORY, f"{name!r}: {error}"))
            continue
        scans.append(_scan(name, tensor))
    return ScanReport(tensors=tuple(scans), errors=tuple(errors), provenance=Provenance())


def snapshot(array: object, scanned: TensorScan) -> Stored:
    """An array's values, safe from later writes, if what was found in it still holds.

    One too large to copy is checked all the same.
    """
    tensor = as_stored(array)
    if tensor.data.nbytes <= LARGEST_COPY_BYTES:
        tensor = tensor.holding(tensor.data.copy("K"))
    if _findings(_scan(scanned.name, tensor)) != _findings(scanned):
        raise UsageError(f"{scanned.name!r} has changed since it was scanned")
    return tensor


def _scan(name: str, tensor: Stored) -> TensorScan:
    counts, largest = survey(tensor)
    first = tuple(islice(locations(tensor), min(counts.total_issues, SHOWN_LOCATIONS)))
    return TensorScan(MEMORY, name, tensor.dtype_name, tensor.shape, counts, largest, first)


def _findings(scan: TensorScan) -> tuple[object, ...]:
    places = [(location.kind, location.flat_index) for location in scan.locations]
    return scan.dtype, scan.shape, scan.counts, scan.largest, places
