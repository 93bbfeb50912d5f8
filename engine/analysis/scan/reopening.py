"""From a row of a scan report back to the tensor on disk."""

from __future__ import annotations

from pathlib import Path

from ...access import AccessPolicy
from ...errors import FileChangedError, FileError
from ...file_versions import check_all
from ...files.reading import open_tensors
from ...files.tensor import NamedTensor
from .report import ScanReport, TensorScan


class Reopener:
    """Finds a scanned tensor again. It keeps only the last file, since some are held in memory."""

    def __init__(self, report: ScanReport, policy: AccessPolicy) -> None:
        self._named = [Path(file) for file in report.provenance.files]
        self._policy = policy
        self._options = report.read_options
        self._versions = report.versions
        self._open: dict[tuple[Path, str], NamedTensor] = {}

    def tensor(self, scan: TensorScan) -> NamedTensor:
        """The tensor behind a row; a `FileError` if it is no longer what was scanned."""
        try:
            found = self._same_as_scanned(scan)
        except FileError as error:
            if all(version.is_current for version in self._versions.get(scan.file, ())):
                raise
            raise FileChangedError(
                f"{scan.file} changed after its scan: open it again ({error})"
            ) from error
        check_all(self._versions.get(scan.file, ()))
        return found

    def _same_as_scanned(self, scan: TensorScan) -> NamedTensor:
        found = self._find(scan)
        if (found.dtype, found.shape) != (scan.dtype, scan.shape):
            raise FileError(
                f"{scan.file}: {scan.name!r} now reads as {found.dtype} {list(found.shape)}, "
                f"but was scanned as {scan.dtype} {list(scan.shape)}"
            )
        return found

    def _find(self, scan: TensorScan) -> NamedTensor:
        key = (scan.file, scan.name)
        if found := self._open.get(key):
            return found
        failures = []
        # The policy may allow a shard only by way of the index that was named.
        for path in dict.fromkeys([scan.file, *self._named]):
            try:
                contents = open_tensors(path, policy=self._policy, options=self._options)
            except FileError as error:
                failures.append(error)
                continue
            self._open = opened = {(t.file, t.name): t for t in contents.tensors}
            if key in opened:
                return opened[key]
        raise failures[0] if failures else FileError(f"{scan.file} no longer holds {scan.name!r}")
