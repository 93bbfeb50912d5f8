"""Scanning arrays that are in memory, into the same report as files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from ...errors import UsageError
from ...files.tensor import Problem
from ...reports.base import Provenance
from ...tensors.arrays import as_stored
from ...tensors.detection import survey
from ...tensors.locating import locations
from ...tensors.results import SHOWN_LOCATIONS
from .report import ScanReport, TensorScan

MEMORY = Path("memory")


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
        counts, largest = survey(tensor)
        first = tuple(islice(locations(tensor), min(counts.total_issues, SHOWN_LOCATIONS)))
        scans.append(
            TensorScan(MEMORY, name, tensor.dtype_name, tensor.shape, counts, largest, first)
        )
    return ScanReport(tensors=tuple(scans), errors=tuple(errors), provenance=Provenance())
