"""Scanning arrays that are in memory, into the same report as files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from nanscope.engine.analysis.scan.report import ScanReport, TensorScan
from nanscope.engine.errors import UsageError
from nanscope.engine.files.tensor import Problem
from nanscope.engine.reports.base import Provenance
from nanscope.engine.tensors.arrays import as_stored
from nanscope.engine.tensors.detection import survey
from nanscope.engine.tensors.locating import locations
from nanscope.engine.tensors.results import SHOWN_LOCATIONS

MEMORY = Path("memory")


def scan_arrays(
    arrays: Mapping[str, object], *, progress: Callable[[int, int, str], None] | None = None
) -> ScanReport:
    """An array that cannot be read is listed in `errors`, and the others are still scanned."""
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
