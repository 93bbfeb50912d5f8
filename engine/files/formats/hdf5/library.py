"""Opening HDF5 files and reading their values. Only the child process imports this."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ....errors import FileError
from ....file_versions import check_all
from ....wording import first_line
from ...window import Window
from .datasets import Container, Dataset


@contextmanager
def opened(container: Container, *, by_name: bool = False) -> Iterator[Any]:
    """Unless it is opened `by_name`, the library cannot reach another file from this one.

    It takes no lock either way, so the program that writes the file is not held up.
    """
    version = container.version
    with version.open() as file:
        try:
            if by_name:
                root = h5py.File(version.absolute, "r", locking=False)
            else:
                root = h5py.File(Window(file, container.start, container.length), "r")
        except OSError as error:
            raise FileError(
                f"{version.path} is truncated or damaged, or is not HDF5: {first_line(error)}"
            ) from error
        with root:
            yield root


def read_box(dataset: Dataset, box: tuple[slice, ...], fields: tuple[str, ...]) -> NDArray[Any]:
    """A part of a dataset, or of one of its fields."""
    with opened(dataset.container, by_name=dataset.sources is not None) as root:
        try:
            values = np.asarray(root[dataset.address][(*box, ...)])
        except OSError as error:
            path = dataset.container.version.path
            raise FileError(f"{path}: {dataset.name!r} is damaged: {first_line(error)}") from error
        finally:
            check_all(dataset.sources or ())
    for name in fields:
        values = values[name]
    if values.dtype.hasobject:
        items = [
            x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in values.flat
        ]
        return np.array(items, str)
    return values
