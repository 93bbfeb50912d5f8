"""Finding, counting and locating NaN and Inf in a tensor, or in a container of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..errors import NonFiniteError, UsageError
from ..wording import printable, some
from . import kernel
from .arrays import Stored, as_stored
from .chunks import CHUNK_BYTES, flattened, fold, in_memory_order, pieces
from .containers import tensors_in
from .kernel import NOTHING, Tally, added
from .locating import locations
from .replacing import replace_nan_inf
from .results import (
    ALL_KINDS,
    SHOWN_LOCATIONS,
    Counts,
    Kind,
    Location,
    ScanConfig,
    ScanResult,
    checked_kinds,
)

__all__ = [
    "Counts",
    "Kind",
    "Location",
    "ScanConfig",
    "ScanResult",
    "assert_finite",
    "count_nan_inf",
    "has_inf",
    "has_nan",
    "has_nan_inf",
    "nan_inf_mask",
    "replace_nan_inf",
    "scan",
    "survey",
]

# Up to this many float32 or float64 values, one numpy predicate beats setting up the kernel.
_TINY = 1 << 14
_UNNAMED = "the tensor"


def has_nan_inf(x: object) -> bool:
    """Whether a tensor, a dict of them or a module holds any NaN or Inf. Stops at the first."""
    if type(x) is np.ndarray and x.size <= _TINY and x.dtype.char in "fd":
        return bool(np.count_nonzero(np.isfinite(x)) != x.size)
    return _any_has(x, ALL_KINDS)


def has_nan(x: object) -> bool:
    """Whether `x` holds any NaN. Stops at the first."""
    return _any_has(x, (Kind.NAN,))


def has_inf(x: object) -> bool:
    """Whether `x` holds any +Inf or -Inf. Stops at the first."""
    return _any_has(x, (Kind.POS_INF, Kind.NEG_INF))


def count_nan_inf(x: object) -> Counts:
    """Count the NaN, +Inf and -Inf in `x`. For a dict or a module, `bad_tensors` has names."""
    total, size, bad = NOTHING, 0, []
    for name, tensor in tensors_in(x):
        found = _tally(tensor)
        total, size = added(total, found), size + tensor.data.size
        if name is not None and any(found):
            bad.append(name)
    return Counts(*total, size, bad_tensors=tuple(bad))


def survey(x: object) -> tuple[Counts, float]:
    """The counts, and the largest finite magnitude (0 when there is none), in one pass."""
    tensor = as_stored(x)
    data = tensor.data
    if 0 < data.nbytes <= CHUNK_BYTES:
        found, largest = kernel.tally_and_largest(flattened(in_memory_order(tensor)))
    else:
        found, largest = fold(
            lambda piece: kernel.tally_and_largest(flattened(piece)),
            pieces(in_memory_order(tensor)),
            lambda a, b: (added(a[0], b[0]), max(a[1], b[1])),
            (NOTHING, 0.0),
            nbytes=data.nbytes,
        )
    return Counts(*found, data.size), largest


def scan(x: object, config: ScanConfig | None = None) -> ScanResult:
    """Count the bad values of `x` and, if `config` asks, list where they are, in C order."""
    config = ScanConfig() if config is None else config
    if not isinstance(config, ScanConfig):
        raise UsageError(f"config is {config!r}: pass a ScanConfig, such as ScanConfig.detailed()")
    tensor = as_stored(x)
    kinds = checked_kinds(config)
    count = kernel.tally if config.use_simd else kernel.plain_tally
    found: Iterator[Location] = locations(tensor, kinds, plain=not config.use_simd)
    if config.fail_fast:
        first = list(islice(found, 1 if _has(tensor, kinds, count) else 0))
        numbers = [sum(location.kind is kind for location in first) for kind in ALL_KINDS]
        found = iter(first)
    else:
        tally = _tally(tensor, count)
        numbers = [n if kind in kinds else 0 for kind, n in zip(ALL_KINDS, tally, strict=True)]
    wanted = sum(numbers) if config.detailed_report else 0
    if config.max_locations is not None:
        wanted = min(wanted, operator.index(config.max_locations))
    return ScanResult(
        counts=Counts(numbers[0], numbers[1], numbers[2], tensor.data.size),
        locations=tuple(islice(found, wanted)),
        early_termination=bool(config.fail_fast) and any(numbers),
        config=config,
    )


def assert_finite(x: object, *, name: str = _UNNAMED) -> None:
    """Raise NonFiniteError, with counts and the first places, if `x` holds NaN or Inf.

    For a dict or a module, the message describes the first bad tensor, and names the others.
    """
    if type(x) is np.ndarray and not has_nan_inf(x):
        return
    bad = ((key, tensor) for key, tensor in tensors_in(x) if _has(tensor, ALL_KINDS))
    if (first := next(bad, None)) is None:
        return
    key, tensor = first
    subject = printable(str(name))
    if key is not None:
        subject = repr(key) + f" in {subject}" * (name != _UNNAMED)
    result = scan(tensor, ScanConfig(detailed_report=True, max_locations=SHOWN_LOCATIONS))
    others = [repr(other) for other, _ in bad]
    raise NonFiniteError(
        f"{subject} holds {result}" + f"\nNaN or Inf is also in {some(others)}" * bool(others)
    )


def nan_inf_mask(x: object) -> NDArray[np.bool_]:
    """A boolean array of the shape of `x`: true at each NaN and Inf."""
    tensor = as_stored(x)
    result = np.zeros(tensor.shape, np.bool_)
    if not tensor.is_integer:
        flat, start = result.reshape(-1), 0
        for chunk in map(flattened, pieces(tensor)):
            if any(kernel.tally(chunk)):
                flat[start : start + chunk.data.size] = kernel.mask(chunk)
            start += chunk.data.size
    return result


def _any_has(x: object, kinds: tuple[Kind, ...]) -> bool:
    return any(_has(tensor, kinds) for _, tensor in tensors_in(x))


def _has(
    tensor: Stored, kinds: tuple[Kind, ...], count: Callable[[Stored], Tally] = kernel.tally
) -> bool:
    wanted = [ALL_KINDS.index(kind) for kind in kinds]

    def hit(found: Tally) -> bool:
        return found != NOTHING and any(found[index] for index in wanted)

    return hit(_tally(tensor, count, until=hit))


def _tally(
    tensor: Stored,
    count: Callable[[Stored], Tally] = kernel.tally,
    *,
    until: Callable[[Tally], bool] | None = None,
) -> Tally:
    if tensor.is_integer:
        return NOTHING
    tensor = in_memory_order(tensor)
    nbytes = tensor.data.nbytes
    if 0 < nbytes <= CHUNK_BYTES:
        return count(flattened(tensor))
    return fold(
        lambda piece: count(flattened(piece)),
        pieces(tensor),
        added,
        NOTHING,
        nbytes=nbytes,
        until=until,
    )
