"""PyTorch checkpoints, through torch's restricted loader, which builds only tensors and data."""

from __future__ import annotations

import math
import numbers
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nanscope.engine.access import AccessPolicy
from nanscope.engine.errors import FileError, UsageError
from nanscope.engine.files.failures import cause
from nanscope.engine.files.formats.npz import members
from nanscope.engine.files.limits import MAX_NESTING
from nanscope.engine.files.options import ReadOptions
from nanscope.engine.files.storage import Computed, Sparse, check_unpacked, open_member
from nanscope.engine.files.tensor import Contents, NamedTensor, Problem, named_apart
from nanscope.engine.tensors.arrays import as_array

_LEGACY_START = b"\x80"
_SEQUENCES = (list, tuple, set, frozenset)


def read(path: Path, policy: AccessPolicy, options: ReadOptions) -> Contents:
    mappable = _check_container(path)
    try:
        import torch
    except ImportError as error:
        raise FileError(
            f"{path} is a PyTorch pickle, which needs torch's safe loader: "
            "pip install 'nanscope[torch]'"
        ) from error
    tensors = []
    problems = []
    notes = []
    with warnings.catch_warnings(action="ignore"):
        for key, value in _leaves(path, _load(torch, path, mappable), None, set(), 0):
            name = path.stem if key is None else key
            if torch.is_tensor(value) or torch.is_storage(value):
                try:
                    tensors.append(_tensor(torch, path, name, value))
                except (UsageError, RuntimeError, ValueError) as error:
                    problems.append(Problem(path, f"{path}: {name!r}: {cause(error)}"))
            elif isinstance(value, float | list):
                # A plain Inf is usually "the best loss so far", but a plain NaN is never meant.
                plain = np.array(value, np.float64)
                if np.isnan(plain).any():
                    storage = Computed(plain.copy)
                    tensors.append(NamedTensor(path, name, "float64", plain.shape, storage))
                elif np.isinf(plain).any():
                    notes.append(f"{path}: {name!r} holds Inf, as a Python float, not a tensor")
    return Contents(named_apart(tensors), tuple(problems), tuple(notes))


def _check_container(path: Path) -> bool:
    """Test what torch does not, and say whether the file can be memory-mapped."""
    with path.open("rb") as file:
        start = file.read(2)
    if start.startswith(_LEGACY_START):
        return False
    if start != b"PK":
        raise FileError(f"{path} is damaged, or is not a PyTorch checkpoint")
    listed = list(members(path))
    for info, offset in listed:
        if info.filename.endswith("/constants.pkl"):
            raise FileError(
                f"{path} is a TorchScript program, whose pickle is never run: "
                "save its state_dict() instead"
            )
        if info.filename.endswith("/data.pkl") and info.CRC:
            with open_member(path, info, offset) as member:
                while member.read(1 << 20):  # for the checksum
                    pass
    # torch would map the compressed bytes of a repacked file and take them for values.
    return all(info.compress_type == zipfile.ZIP_STORED for info, _ in listed)


def _load(torch: Any, path: Path, mappable: bool) -> object:
    try:
        with torch.sparse.check_sparse_tensor_invariants():
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mappable)
    except pickle.UnpicklingError as error:
        wanted = re.search(r"GLOBAL (\S+)", str(error))
        found = (
            f"that calls {wanted[1]}" if wanted else "that is damaged or holds more than tensors"
        )
        raise FileError(
            f"{path} is a pickle {found}, and is never run: "
            "save only tensors, as in torch.save(model.state_dict(), ...)"
        ) from error
    except (EOFError, RuntimeError) as error:
        raise FileError(f"{path} is truncated or damaged: {cause(error)}") from error


def _leaves(
    path: Path, value: object, name: str | None, seen: set[int], depth: int
) -> Iterator[tuple[str | None, object]]:
    """What the containers hold, under dotted names. A list of plain numbers stays whole."""
    if not isinstance(value, (Mapping, *_SEQUENCES)):
        yield name, value
        return
    if depth >= MAX_NESTING:
        raise FileError(f"{path} is past the limit of {MAX_NESTING} nested containers")
    # A pickle may hold a container inside itself, or the same one a billion times.
    if id(value) in seen:
        return
    seen.add(id(value))
    if not isinstance(value, Mapping) and all(isinstance(v, numbers.Real) for v in value):
        if any(isinstance(v, float) and not math.isfinite(v) for v in value):
            yield name, list(value)
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _leaves(
            path, item, str(key) if name is None else f"{name}.{key}", seen, depth + 1
        )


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
