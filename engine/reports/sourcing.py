"""Tying a report to the versions of the files that gave its verdict."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ..errors import CancelledError
from ..file_versions import FileVersion, check_all, recording
from .base import Report

R = TypeVar("R", bound=Report)


def tied_to_files(analyse: Callable[[Any], R], command: Any) -> R:
    """The report, whose source knows what was read; an error if any of that changed meanwhile."""
    with unchanged() as read:
        # It fills as files are opened, so a report that is cut short has it too.
        report = analyse(replace(command, versions=read))
        # Inputs that are no tensor files, such as ONNX sequences, are read by other means.
        for name in report.provenance.input_files:
            if Path(name).is_file():
                FileVersion.of(Path(name))
    return report


@contextmanager
def unchanged(versions: Collection[FileVersion] = ()) -> Iterator[dict[FileVersion, None]]:
    """Raise `FileChangedError` if these files change, or any that the block reads."""
    check_all(versions)
    with recording() as read:
        try:
            yield read
        except CancelledError:
            raise
        except Exception:
            check_all([*versions, *read])  # the likelier cause
            raise
    check_all([*versions, *read])
    if versions and (added := [version for version in read if version not in versions]):
        raise added[0].changed()  # a folder of inputs has gained a file
