"""The scan kernel on 512 MiB, against one thread reading the same memory.

Usage: python benchmarks/kernel.py
"""

from __future__ import annotations

import timeit
import tracemalloc
from collections.abc import Callable
from importlib.util import find_spec

import ml_dtypes
import numpy as np
from measure import best_seconds, print_table

import nanscope as ns
from nanscope.engine.tensors.kernel import PART_BYTES

BYTES = 512 * 2**20
DTYPES = (np.float32, np.float16, ml_dtypes.bfloat16)
ROUNDS = 15


def weights(dtype: type, deviation: float) -> np.ndarray:
    sample = np.random.default_rng(0).normal(0, deviation, 2**20).astype(dtype)
    return np.tile(sample, BYTES // sample.nbytes)


def spoil(x: np.ndarray) -> int:
    """Make 1% of the values bad, of all three kinds, and return how many."""
    random = np.random.default_rng(1)
    rows = x.reshape(-1, 2**20)
    places = random.choice(rows.shape[1], rows.shape[1] // 100, replace=False)
    rows[:, places] = random.choice([np.nan, np.inf, -np.inf], places.size).astype(x.dtype)
    return rows.shape[0] * places.size


def speed(x: np.ndarray, work: Callable[[], object], rounds: int = ROUNDS) -> str:
    """Times as fast as the baseline. The two take turns, so that both meet the same machine."""
    works = (x.view(np.uint64).max, work)
    times = [[best_seconds(each, repeats=1) for each in works] for _ in range(rounds)]
    baseline, ours = np.min(times, axis=0)
    return f"{baseline / ours:.2f}"


def torch_speed(x: np.ndarray) -> str:
    if find_spec("torch") is None:
        return "not installed"
    import torch

    tensor = torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
    return speed(x, lambda: torch.aminmax(tensor))


def extra_megabytes(x: np.ndarray) -> float:
    tracemalloc.start()
    ns.count_nan_inf(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def large_row(dtype: type) -> list[str]:
    x = weights(dtype, deviation=0.02)  # below 2, one pass proves the 16-bit types clean
    small = speed(x, lambda: ns.count_nan_inf(x))
    x = weights(dtype, deviation=1)
    assert not ns.count_nan_inf(x).has_issues
    clean = speed(x, lambda: ns.count_nan_inf(x))
    peers = [
        speed(x, lambda: np.isfinite(x).all(), rounds=2),
        speed(x, lambda: [np.count_nonzero(f(x)) for f in (np.isnan, np.isinf)], rounds=2),
        torch_speed(x),
    ]
    memory = extra_megabytes(x)
    assert spoil(x) == ns.count_nan_inf(x).total_issues
    dirty = speed(x, lambda: ns.count_nan_inf(x))
    return [x.dtype.name, small, clean, dirty, f"{max(memory, extra_megabytes(x)):.1f}", *peers]


def small_row() -> list[str]:
    x = np.ones(1000, np.float32)
    ours, numpy = (
        min(timeit.repeat(work, number=2000, repeat=20)) / 2000
        for work in (lambda: ns.has_nan_inf(x), lambda: np.isfinite(x).all())
    )
    return [f"{ours * 1e6:.2f}", f"{numpy * 1e6:.2f}", f"{ours / numpy:.2f}"]


def main() -> None:
    print("`count_nan_inf` on 512 MiB, as times the speed of `x.view(uint64).max()`")
    print(f"in parts of {PART_BYTES >> 10} KiB\n")
    header = [
        "dtype",
        "clean, σ 0.02 (≥ 1.0)",
        "clean, σ 1 (≥ 1.0)",
        "1% bad, σ 1 (≥ 0.3)",
        "extra MB (< 16)",
    ]
    peers = ["`np.isfinite`", "`np.isnan` and `np.isinf`", "`torch.aminmax`"]
    print_table([*header, *peers], [large_row(dtype) for dtype in DTYPES])
    print("1,000 float32 values\n")
    header = ["`has_nan_inf` (µs)", "`np.isfinite(x).all()` (µs)", "time ratio (target ≤ 3)"]
    print_table(header, [small_row()])


if __name__ == "__main__":
    main()
