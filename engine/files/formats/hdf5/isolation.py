"""Calling the HDF5 library in a child process, since a damaged file can crash it or hang it."""

from __future__ import annotations

import os
from functools import cache, partial
from importlib import import_module
from typing import Any

from ....errors import FileError, ModelError
from ....execution.worker import Worker
from ....file_versions import FileVersion
from ...failures import reading
from ...limits import MAX_HDF5_SECONDS


def ask(version: FileVersion, module: str, function: str, *arguments: object) -> Any:
    """Call a function of a module beside this one, which this process then need not import."""
    task = partial(_call, version, module, function, arguments)
    try:
        return _worker_of(os.getpid()).call(task, timeout=MAX_HDF5_SECONDS)
    except ModelError as error:
        version.check()
        cause = (
            f"did not finish in {MAX_HDF5_SECONDS} s"
            if "timed out" in str(error)
            else f"failed on it ({error})"
        )
        raise FileError(f"{version.path} may be damaged: the HDF5 library {cause}") from error


def _call(version: FileVersion, module: str, function: str, arguments: tuple[Any, ...]) -> Any:
    call = getattr(import_module(f".{module}", __package__), function)
    with reading(version.path):
        return call(*arguments)


@cache
def _worker_of(process: int) -> Worker:
    """Not the models' worker, whose long runs a scan should not wait for."""
    return Worker()
