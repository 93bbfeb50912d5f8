"""What a scan of files found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ...file_versions import FileVersion
from ...files.options import NO_OPTIONS, ReadOptions
from ...files.sources import passed_over_note
from ...files.tensor import Problem, holds_numbers
from ...reports.base import Report, Verdict
from ...tensors.results import Counted, Counts, Location, list_kinds
from ...wording import counted, some
from .text import Finding, finding_lines, findings, is_one_checkpoint


@dataclass(frozen=True, slots=True)
class TensorScan(Counted):
    """The counts of one tensor, and the places of its first bad values."""

    file: Path
    name: str
    dtype: str
    shape: tuple[int, ...]
    counts: Counts
    largest: float  # finite magnitude; 0 when there is none
    locations: tuple[Location, ...]  # the first ten, in C order


@dataclass(frozen=True, kw_only=True, repr=False)
class ScanReport(Report):
    """The NaN and Inf in every tensor of some files, and the files that could not be read."""

    command: ClassVar[str] = "scan"

    tensors: tuple[TensorScan, ...]
    errors: tuple[Problem, ...] = ()
    passed_over: tuple[Path, ...] = ()
    without_weights: tuple[Path, ...] = ()  # models that were named, and have nothing to scan
    has_tables: bool = False  # text tables, which other options might read differently
    early_termination: bool = False
    read_options: ReadOptions = NO_OPTIONS  # with which its tensors can be opened again
    # For each file, what was read of it and of the files that hold its values.
    versions: Mapping[Path, tuple[FileVersion, ...]] = field(default_factory=dict, compare=False)

    @cached_property
    def counts(self) -> Counts:
        return sum((tensor.counts for tensor in self.tensors), Counts())

    @cached_property
    def _findings(self) -> list[Finding]:
        return findings(self.tensors, is_complete=not self.errors)

    @property
    def _has_values(self) -> bool:
        return any(t.counts.total_elements and holds_numbers(t.dtype) for t in self.tensors)

    @property
    def verdict(self) -> Verdict:
        if self.counts.has_issues:
            return Verdict.NON_FINITE
        return Verdict.CLEAN if self._has_values and not self.errors else Verdict.INCOMPLETE

    @property
    def headline(self) -> str:
        checked = [tensor for tensor in self.tensors if holds_numbers(tensor.dtype)]
        files = len({tensor.file for tensor in checked})
        tensors = counted(len(checked), "tensor")
        if files > 1:
            tensors += f" in {files:,} files"
        unread = f"{counted(len({error.file for error in self.errors}), 'file')} not fully read"
        if self.early_termination:
            found = "stopped at the first bad value"
        elif self.counts.has_issues:
            bad = sum(tensor.counts.has_issues for tensor in self.tensors)
            found = f"{list_kinds(self.counts)} in {bad:,} of {tensors}"
            if is_one_checkpoint(self.tensors) and self._findings[0].summary:
                found += f": {self._findings[0].summary}"
        elif not checked and self.without_weights and not self.errors:
            return without_weights_note(self.without_weights)
        elif not checked:
            return "nothing was checked"
        elif self.errors:
            return f"{unread}; no NaN or Inf in the {tensors} that could be checked"
        elif not self._has_values:
            return f"every tensor is empty, so no value was checked ({tensors})"
        else:
            found = f"no NaN or Inf in {tensors} ({counted(self.counts.total_elements, 'value')})"
        return f"{found}; {unread}" if self.errors else found

    def _details(self, *, with_errors: bool = True) -> list[str]:
        errors = self.errors if with_errors else ()
        lines = list(finding_lines(self._findings, with_counts=not self.early_termination))
        if lines and (errors or self.passed_over or self.warnings):
            lines.append("")
        lines += [f"error: {error.message}" for error in errors]
        if self.passed_over:
            lines.append(passed_over_line(self, limit=3))
        return lines

    def _json_fields(self) -> dict[str, Any]:
        return {
            "tensors": [
                {
                    "file": tensor.file,
                    "name": tensor.name,
                    "dtype": tensor.dtype,
                    "shape": tensor.shape,
                    "nan_count": tensor.nan_count,
                    "pos_inf_count": tensor.pos_inf_count,
                    "neg_inf_count": tensor.neg_inf_count,
                    "locations": [
                        {"coordinates": location.coordinates, "kind": location.kind}
                        for location in tensor.locations
                    ],
                }
                for tensor in self.tensors
            ],
            "errors": [{"file": error.file, "message": error.message} for error in self.errors],
            "passed_over": self.passed_over,
            "early_termination": self.early_termination,
        }


def text_without_errors(report: ScanReport) -> str:
    """The text report, for a caller that shows the errors elsewhere."""
    return report._text(report._details(with_errors=False))


def without_weights_note(models: Sequence[Path]) -> str:
    verb = "are models" if models[1:] else "is a model"
    return f"{some([*map(str, models)], 3)} {verb} with no weights"


def passed_over_line(report: ScanReport, *, limit: int) -> str:
    files = report.passed_over
    hint = " (`nanscope scan --json` lists them all)" if len(files) > limit else ""
    return passed_over_note(files, limit) + hint
