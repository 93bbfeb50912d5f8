"""PyTorch checkpoints: the tensors in what was saved, however deeply they are nested."""

from __future__ import annotations

import cmath
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ....access import AccessPolicy
from ....errors import FileError
from ....file_versions import FileVersion
from ....wording import first_line
from ...limits import MAX_NESTING
from ...options import ReadOptions
from ...tensor import Contents, Problem, named_apart
from .loading import Checkpoint
from .numpy_values import PickledArray
from .saved import SavedStorage, SavedTensor
from .tensors import in_memory, named_tensors

_SEQUENCES = (list, tuple, set, frozenset)
_NUMBERS = (int, float, complex, np.number, np.bool_)
_INEXACT = (float, complex, np.inexact)


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    return contents_of(version.path, Checkpoint(version), None)


def contents_of(path: Path, checkpoint: Checkpoint, root: str | None) -> Contents:
    """The tensors of a checkpoint. Their names start with `root`, if there is one."""
    tensors = []
    notes = []
    plain_numbers = []
    with warnings.catch_warnings(action="ignore"):
        saved, problems = checkpoint.load()
        for key, value in (leaf for one in saved for leaf in _leaves(path, one, root, {}, 0)):
            name = path.stem if key is None else key
            if isinstance(value, SavedTensor | SavedStorage):
                try:
                    tensors += named_tensors(checkpoint.torch, path, name, value)
                except (RuntimeError, ValueError) as error:
                    problems.append(Problem(path, f"{path}: {name!r}: {first_line(error)}"))
            elif isinstance(value, np.ndarray):
                tensors.append(in_memory(path, name, value))
            elif isinstance(value, (list, *_NUMBERS)):
                values = value if isinstance(value, list) else [value]
                plain_numbers.append((name, value))
                if not any(map(_is_non_finite, values)):
                    continue
                # A plain Inf is usually "the best loss so far", but a plain NaN is never meant.
                plain = np.array(value)
                plain = plain.astype(np.complex128 if plain.dtype.kind == "c" else np.float64)
                if np.isnan(plain).any():
                    tensors.append(in_memory(path, name, plain))
                else:
                    notes.append(f"{path}: {name!r} holds Inf, as a plain number, not a tensor")
    return Contents(
        named_apart(tensors), tuple(problems), tuple(notes), plain_numbers=tuple(plain_numbers)
    )


def _leaves(
    path: Path, value: object, name: str | None, seen: dict[int, object], depth: int
) -> Iterator[tuple[str | None, object]]:
    """What containers and attributes hold, under dotted names. A list of numbers stays whole."""
    if isinstance(value, PickledArray):
        value = value.values
    is_container = isinstance(value, (Mapping, *_SEQUENCES))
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
    if isinstance(value, _SEQUENCES) and all(isinstance(v, _NUMBERS) for v in value):
        yield name, list(value)
        return
    for key, item in _parts(value):
        yield from _leaves(path, item, key if name is None else f"{name}.{key}", seen, depth + 1)


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for index, (key, item) in enumerate(value.items()):
            if isinstance(key, tuple | SavedTensor):
                yield f"keys.{index}", key  # an optimiser's own state has tensors for keys
            yield str(index if isinstance(key, SavedTensor) else key), item
    elif isinstance(value, _SEQUENCES):
        yield from ((str(index), item) for index, item in enumerate(value))
    yield from _attributes(value).items()


def _attributes(value: object) -> dict[str, object]:
    """A class's or a function's are not data."""
    return {} if callable(value) else getattr(value, "__dict__", {})


def _is_non_finite(value: object) -> bool:
    return isinstance(value, _INEXACT) and not cmath.isfinite(value)
