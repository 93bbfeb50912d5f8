"""Cutting a tensor into pieces, and sharing them between threads."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import TypeVar

import numpy as np

from .arrays import Stored
from .dtypes import Array

# What a thread takes at a time. The kernel cuts it again, to fit the cache (cache.py).
CHUNK_BYTES = 2 << 20
# Below this, starting threads costs more than they save.
THREADED_BYTES = 8 << 20
# Past this many, threads only queue for the memory bus and the interpreter lock.
MAX_THREADS = 4

Block = tuple[slice, ...]
T = TypeVar("T")
R = TypeVar("R")


def blocks(shape: tuple[int, ...], limit: int) -> Iterator[Block]:
    """Cover `shape` with boxes of at most `limit` elements, each an unbroken run in C order."""
    if 0 in shape:
        return
    whole = tuple(slice(0, size) for size in shape)
    if math.prod(shape) <= limit:
        yield whole
        return
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    for outer in product(*map(range, shape[:axis])):
        lead = tuple(slice(index, index + 1) for index in outer)
        for start in range(0, shape[axis], step):
            yield (*lead, slice(start, min(start + step, shape[axis])), *whole[axis + 1 :])


def memory_order(array: Array) -> list[int]:
    """The axes from the longest stride to the shortest."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def in_memory_order(tensor: Stored) -> Stored:
    """The same elements, arranged so that C order walks forwards through memory."""
    data = tensor.data
    if data.flags.c_contiguous:
        return tensor
    backwards = tuple(axis for axis, stride in enumerate(data.strides) if stride < 0)
    return tensor.holding(np.flip(data, backwards).transpose(memory_order(data)))


def pieces(tensor: Stored, limit: int | None = None) -> Iterator[Stored]:
    """Views that follow one another in C order; by default of a chunk's worth of bytes each."""
    data = tensor.data
    limit = limit or CHUNK_BYTES // data.itemsize
    if data.flags.c_contiguous:
        flat = data.reshape(-1)
        return (tensor.holding(flat[at : at + limit]) for at in range(0, flat.size, limit))
    return (tensor.holding(data[block]) for block in blocks(data.shape, limit))


def flattened(piece: Stored) -> Stored:
    """A piece as a packed vector, copied only if it must be."""
    piece = piece.packed()
    return piece if piece.data.ndim == 1 else piece.holding(piece.data.reshape(-1))


def fold(
    work: Callable[[T], R],
    items: Iterable[T],
    merge: Callable[[R, R], R],
    start: R,
    *,
    nbytes: int,
    until: Callable[[R], bool] | None = None,
) -> R:
    """Merge `work(item)` over the items, in any order; on threads if `nbytes` makes that pay.

    `start` must change nothing when merged. All stop once a partial result satisfies `until`.
    """
    queue = iter(items)
    lock = threading.Lock()
    stopped = False

    def drain() -> R:
        nonlocal stopped
        result = start
        try:
            while not stopped and not (until and until(result)):
                with lock:
                    item = next(queue, None)
                if item is None:
                    break
                result = merge(result, work(item))
            return result
        finally:
            stopped = True

    helpers = min(_cores(), MAX_THREADS) - 1 if nbytes >= THREADED_BYTES else 0
    if not helpers:
        return drain()
    # A pool for each call: a shared one would hang in a forked child, such as a data loader's.
    with ThreadPoolExecutor(helpers, thread_name_prefix="nanscope-scan") as pool:
        futures = [pool.submit(drain) for _ in range(helpers)]
        total = drain()
    for future in futures:
        total = merge(total, future.result())
    return total


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
