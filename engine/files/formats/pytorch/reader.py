"""PyTorch checkpoints: the tensors in what was saved, however deeply they are nested."""

from __future__ import annotations

import cmath
import numbers
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....access import AccessPolicy
from ....errors import FileError, UsageError
from ....tensors.arrays import as_array
from ....wording import first_line
from ...limits import MAX_NESTING
from ...options import ReadOptions
from ...storage import Computed, Sparse, check_unpacked
from ...tensor import Contents, NamedTensor, Problem, named_apart
from .loading import Checkpoint
from .numpy_values import PickledArray

_SEQUENCES = (list, tuple, set, frozenset)
_INEXACT = (float, complex, np.inexact)


def read(path: Path, policy: AccessPolicy, options: ReadOptions) -> Contents:
    checkpoint = Checkpoint(path)
    torch = checkpoint.torch
    tensors = []
    notes = []
    with warnings.catch_warnings(action="ignore"):
        saved, problems = checkpoint.load()
        for key, value in (leaf for one in saved for leaf in _leaves(path, one, None, {}, 0)):
            name = path.stem if key is None else key
            if torch.is_tensor(value) or torch.is_storage(value):
                try:
                    tensors.append(_tensor(torch, path, name, value))
                except (UsageError, RuntimeError, ValueError) as error:
                    problems.append(Problem(path, f"{path}: {name!r}: {first_line(error)}"))
            elif isinstance(value, np.ndarray):
                tensors.append(_array(path, name, value))
            elif isinstance(value, list) or _is_non_finite(value):
                # A plain Inf is usually "the best loss so far", but a plain NaN is never meant.
                plain = np.array(value)
                plain = plain.astype(np.complex128 if plain.dtype.kind == "c" else np.float64)
                if np.isnan(plain).any():
                    tensors.append(_array(path, name, plain))
                else:
                    notes.append(f"{path}: {name!r} holds Inf, as a plain number, not a tensor")
    return Contents(named_apart(tensors), tuple(problems), tuple(notes))


def _leaves(
    path: Path, value: object, name: str | None, seen: dict[int, object], depth: int
) -> Iterator[tuple[str | None, object]]:
    """What containers and attributes hold, under dotted names. A list of numbers stays whole."""
    if isinstance(value, PickledArray):
        value = value.values
    is_container = isinstance(value, (Mapping, *_SEQUENCES)) or _is_nested(value)
    if not is_container:
        yield name, value
        if not _attributes(value):
            return
    if depth >= MAX_NESTING:
        raise FileError(f"{path} is past the limit of {MAX_NESTING} nested containers")
    # A pickle may hold a container inside itself, or the same one a billion times.
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, _SEQUENCES) and all(isinstance(v, numbers.Complex) for v in value):
        if any(map(_is_non_finite, value)):
            yield name, list(value)
        return
    for key, item in _parts(value):
        yield from _leaves(path, item, key if name is None else f"{name}.{key}", seen, depth + 1)


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for index, (key, item) in enumerate(value.items()):
            if isinstance(key, tuple) or hasattr(key, "untyped_storage"):
                yield f"keys.{index}", key  # an optimiser's own state has tensors for keys
            yield str(index if hasattr(key, "untyped_storage") else key), item
    elif isinstance(value, _SEQUENCES):
        yield from ((str(index), item) for index, item in enumerate(value))
    elif _is_nested(value):
        yield from ((str(index), item) for index, item in enumerate(value.unbind()))
        return
    yield from _attributes(value).items()


def _attributes(value: object) -> dict[str, object]:
    """A storage's one attribute is its own bytes, and a class's or function's are not data."""
    if callable(value) or hasattr(value, "_untyped_storage"):
        return {}
    return getattr(value, "__dict__", {})


def _is_nested(value: Any) -> bool:
    """Whether this is a nested tensor, and not settings that have an entry of that name."""
    return hasattr(type(value), "is_nested") and bool(value.is_nested)


def _is_non_finite(value: object) -> bool:
    return isinstance(value, _INEXACT) and not cmath.isfinite(value)


def _array(path: Path, name: str, values: NDArray[Any]) -> NamedTensor:
    return NamedTensor(path, name, values.dtype.name, values.shape, Computed(lambda: values))


def _tensor(torch: Any, path: Path, name: str, tensor: Any) -> NamedTensor:
    if torch.is_storage(tensor):
        tensor = torch.empty(0, dtype=getattr(tensor, "dtype", torch.uint8)).set_(tensor)
    shape = tuple(tensor.shape)
    if tensor.layout != torch.strided:
        listed = tensor.detach().to_sparse_coo().coalesce()
        sparse = Sparse.of(as_array(listed.values()), listed.indices().numpy(), shape)
        return NamedTensor(path, name, sparse.values.dtype.name, shape, sparse)
    if tensor.nbytes > tensor.untyped_storage().nbytes():
        check_unpacked(tensor.nbytes, f"{path}: the broadcast tensor {name!r}")
    # One element is enough to learn the dtype, and whether it can be read at all.
    dtype = as_array(tensor.detach()[(slice(1),) * tensor.ndim]).dtype.name
    return NamedTensor(path, name, dtype, shape, Computed(partial(as_array, tensor)))
