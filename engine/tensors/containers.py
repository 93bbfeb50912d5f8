"""The arrays inside a dict, a module or another container, each with a dotted name."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from dataclasses import fields, is_dataclass
from datetime import date
from types import NoneType, SimpleNamespace

import numpy as np

from ..errors import UsageError
from .arrays import Stored, as_array, as_stored

_MAX_NESTING = 32
_NO_NUMBERS = (str, NoneType, os.PathLike, date, type, np.dtype)
_TORCH_SETTINGS = ("torch.device", "torch.dtype")


def tensors_in(x: object) -> Iterator[tuple[str | None, Stored]]:
    """A container's tensors by name, or else `x` with none. What cannot be read is an error."""
    entries = None if type(x) is np.ndarray else _named_entries(x)
    if entries is None:
        yield None, as_stored(x)
        return
    has_values = False
    for key, item in entries:
        for name, array in named_arrays(item, str(key)):
            try:
                tensor = as_stored(array)
            except UsageError as error:
                raise UsageError(f"{name!r}: {error}") from error
            has_values |= tensor.data.size > 0
            yield name, tensor
    if not has_values:
        raise UsageError(f"there is nothing to check: this {type(x).__name__} holds no numbers")


def named_arrays(value: object, *keys: str) -> Iterator[tuple[str, object]]:
    """Each array by name. One that cannot be read, yet may hold numbers, is left to the scan."""
    if len(keys) > _MAX_NESTING:
        raise UsageError(f"{keys[0]!r} is nested more than {_MAX_NESTING} deep")
    if keys and _holds_no_numbers(value):
        return
    name = ".".join(keys) or "array"
    if (entries := _named_entries(value)) is None:
        try:
            yield name, as_array(value)
            return
        except UsageError as error:
            entries = _numbered_entries(value)
            if entries is None and not keys:
                kinds = "an array, a dict or list of arrays, a path, a model or a report"
                raise UsageError(f"inspect takes {kinds}; {error}") from error
    if entries is None:
        yield name, value
    for key, item in entries or ():
        yield from named_arrays(item, *keys, str(key))


def _holds_no_numbers(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "UT"
    kind = type(value)
    return isinstance(value, _NO_NUMBERS) or f"{kind.__module__}.{kind.__name__}" in _TORCH_SETTINGS


def _named_entries(value: object) -> Iterable[tuple[object, object]] | None:
    """The parts of what is never to be read as one array."""
    if isinstance(value, type | Stored):
        return None
    if callable(state_dict := getattr(value, "state_dict", None)):
        # A torch module leaves some buffers out of its state, such as rotary frequencies.
        buffers = getattr(value, "named_buffers", None)
        value = state_dict()
        if callable(buffers) and isinstance(value, Mapping):
            value = {**value, **dict(buffers())}
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Namespace | SimpleNamespace):
        return vars(value).items()
    if is_dataclass(value) and not hasattr(value, "__array__"):
        return [(part.name, getattr(value, part.name, None)) for part in fields(value)]
    # numpy would take a mapping that is not a dict for the list of its keys.
    if isinstance(value, list | tuple) and any(issubclass(k, Mapping) for k in {*map(type, value)}):
        return enumerate(value)
    return None


def _numbered_entries(value: object) -> Iterable[tuple[object, object]] | None:
    """The parts of a collection that did not make one array."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return enumerate(value.flat)
    return enumerate(value) if isinstance(value, list | tuple | deque | Set | ValuesView) else None
