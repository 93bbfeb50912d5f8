"""Scanning a run of small tensors in one read, since each alone costs more Python than numpy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ...errors import FileError
from ...files.storage import Extent
from ...files.tensor import NamedTensor
from ...tensors.dtypes import FLOAT_FORMATS
from ...tensors.results import Counts
from .report import TensorScan

_SMALL_BYTES = 32 << 10
_RUN_BYTES = 1 << 20
_FEWEST = 8
_TYPES = ("float16", "bfloat16", "float32", "float64")


def clean_small_tensors(
    tensors: Sequence[NamedTensor], advance: Callable[[int], None]
) -> dict[int, TensorScan]:
    """By position, the scans of the small tensors that lie end to end and prove to be finite."""
    scans = {}
    for numbers, storage in _runs(tensors):
        layout = FLOAT_FORMATS[tensors[numbers[0]].dtype]
        sizes = [tensors[number].size for number in numbers]
        ends = np.cumsum(sizes)
        with suppress(FileError):  # the scan of each alone will say what is wrong
            magnitudes = storage.read((int(ends[-1]),)) & storage.carrier.type(layout.sign_bit - 1)
            tops = np.maximum.reduceat(magnitudes, ends - sizes)
            read = 0
            found = zip(numbers, sizes, tops.tolist(), layout.decode(tops).tolist(), strict=True)
            for number, size, top, largest in found:
                if top < layout.inf_bits:
                    one, counts = tensors[number], Counts(0, 0, 0, size)
                    scans[number] = TensorScan(
                        one.file, one.name, one.dtype, one.shape, counts, largest, ()
                    )
                    read += size
            if read:
                advance(read * layout.itemsize)
    return scans


def _runs(tensors: Sequence[NamedTensor]) -> Iterator[tuple[list[int], Extent]]:
    """The positions of neighbours of one type in one file, with the storage of the first."""
    run: list[int] = []
    first, end = None, 0
    for number, tensor in enumerate(tensors):
        storage = tensor.storage
        if not (isinstance(storage, Extent) and tensor.dtype in _TYPES):
            continue
        nbytes = tensor.nbytes
        if (
            not 0 < nbytes <= _SMALL_BYTES
            or storage.carrier != FLOAT_FORMATS[tensor.dtype].unsigned_dtype
        ):
            continue
        if not (
            first
            and storage.offset == end < first.offset + _RUN_BYTES
            and storage.file is first.file
            and tensor.dtype == tensors[run[0]].dtype
        ):
            if first and len(run) >= _FEWEST:
                yield run, first
            run, first = [], storage
        run.append(number)
        end = storage.offset + nbytes
    if first and len(run) >= _FEWEST:
        yield run, first
