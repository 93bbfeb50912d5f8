"""The datasets of an HDF5 file, and the fields of those that hold records."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....access import AccessPolicy
from ....file_versions import FileVersion
from ....tensors.chunks import blocks
from ....tensors.dtypes import dtype_named
from ....wording import some
from ...failures import missing_extra
from ...options import ReadOptions
from ...storage import Computed, Extent, Shape, Storage, Tiled, check_unpacked
from ...tensor import Contents, NamedTensor, Problem, named_apart
from .. import npy
from .datasets import Container, Dataset, Inventory
from .isolation import ask

_BOX_BYTES = 8 << 20


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    return contents_of(Container.of(version), policy, options)


def contents_of(container: Container, policy: AccessPolicy, options: ReadOptions) -> Contents:
    version, path = container.version, container.version.path
    if find_spec("h5py") is None:
        raise missing_extra("h5py", "hdf5", f"{path} holds HDF5")
    found: Inventory = ask(version, "listing", "inventory", container, policy)
    tensors = [one for dataset in found.datasets for one in _tensors(version, dataset, options)]
    notes = []
    if found.bad_attributes:
        listed = some([*map(repr, found.bad_attributes)], 3)
        notes.append(f"{path}: NaN or Inf in attributes, which are not tensors: {listed}")
    if found.dangling_links:
        listed = some([*map(repr, found.dangling_links)], 3)
        notes.append(f"{path}: soft links that lead nowhere were left out: {listed}")
    return Contents(
        named_apart(tensors),
        tuple(Problem(path, message) for message in dict.fromkeys(found.problems)),
        tuple(notes),
        tuple(dict.fromkeys(found.companions)),
    )


def _tensors(version: FileVersion, dataset: Dataset, options: ReadOptions) -> list[NamedTensor]:
    path, dtype = version.path, dataset.dtype
    if dataset.ragged:
        return [NamedTensor(path, dataset.name, dtype.name, dataset.shape, dataset.ragged)]
    if dataset.stands_for:
        options = ReadOptions(dtype=dataset.stands_for)
    if len(dataset.runs) == 1 and not dtype.base.names:
        [run], header = dataset.runs, npy.Header(dataset.shape + dtype.shape, "C", dtype.base, 0)
        # The version that was handed to us may be holding the file open.
        file = version if run.version == version else run.version
        extent = Extent(file=file, offset=run.offset, carrier=header.carrier(options))
        return [NamedTensor(path, dataset.name, header.dtype_name(options), header.shape, extent)]
    return [_field(path, dataset, *leaf, options) for leaf in _leaves(dtype, (), ())]


def _leaves(
    dtype: np.dtype[Any], fields: tuple[str, ...], axes: Shape
) -> Iterator[tuple[tuple[str, ...], Shape, np.dtype[Any]]]:
    """The way to each plain part of an element, the axes that it adds, and its dtype."""
    if dtype.subdtype:
        yield from _leaves(dtype.base, fields, axes + dtype.shape)
    elif dtype.names:
        for name in dtype.names:
            yield from _leaves(dtype[name], (*fields, name), axes)
    else:
        yield fields, axes, dtype


def _field(
    path: Path,
    dataset: Dataset,
    fields: tuple[str, ...],
    axes: Shape,
    stored: np.dtype[Any],
    options: ReadOptions,
) -> NamedTensor:
    name, shape = ".".join((dataset.name, *fields)), dataset.shape + axes
    header = npy.Header(shape, "C", stored, 0)
    dtype, viewed = header.dtype_name(options), stored
    if dtype != stored.name:
        viewed = dtype_named(dtype).newbyteorder(header.carrier(options).byteorder)

    def values(box: tuple[slice, ...]) -> NDArray[Any]:
        found = _read_box(dataset, box, fields)
        return found if viewed is stored else found.view(viewed)

    def tiles() -> Iterator[tuple[Shape, NamedTensor]]:
        for box in _boxes(dataset):
            corner = (*(part.start for part in box), *(0 for _ in axes))
            lengths = (*(part.stop - part.start for part in box), *axes)
            yield corner, NamedTensor(path, name, dtype, lengths, Computed(partial(values, box)))

    storage: Storage = Tiled(tiles=tiles, dtype=viewed, is_compressed=not dataset.runs)
    if stored.hasobject:  # text, or references to other objects
        dtype, storage = "string", Computed(partial(_text, values, shape))
    return NamedTensor(path, name, dtype, shape, storage)


def _text(values: Callable[[tuple[slice, ...]], NDArray[Any]], shape: Shape) -> NDArray[Any]:
    check_unpacked(8 * math.prod(shape), f"text of shape {list(shape)}")
    return values(())


def _boxes(dataset: Dataset) -> Iterator[tuple[slice, ...]]:
    """Whole chunks, so that each is unpacked once."""
    shape = dataset.shape
    chunk = dataset.chunks or (1,) * len(shape)
    grid = tuple(-(-length // step) for length, step in zip(shape, chunk, strict=True))
    for box in blocks(grid, max(1, _BOX_BYTES // (math.prod(chunk) * dataset.dtype.itemsize))):
        yield tuple(
            slice(part.start * step, min(part.stop * step, length))
            for part, step, length in zip(box, chunk, shape, strict=True)
        )


def _read_box(dataset: Dataset, box: tuple[slice, ...], fields: tuple[str, ...]) -> NDArray[Any]:
    if not dataset.runs:
        found: NDArray[Any] = ask(
            dataset.container.version, "library", "read_box", dataset, box, fields
        )
        return found
    # Without chunks, a box is unbroken in C order.
    width, lengths = dataset.dtype.itemsize, [part.stop - part.start for part in box]
    start = (
        sum(part.start * math.prod(dataset.shape[n + 1 :]) for n, part in enumerate(box)) * width
    )
    stop, data = start + math.prod(lengths) * width, bytearray()
    for run in dataset.runs:
        if (count := min(stop, run.nbytes) - max(start, 0)) > 0:
            data += run.version.read(run.offset + max(start, 0), count)
        start, stop = start - run.nbytes, stop - run.nbytes
    values: NDArray[Any] = np.ndarray(lengths, dataset.dtype, data)
    for name in fields:
        values = values[name]
    return values
