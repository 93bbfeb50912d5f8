"""Sequences, maps and optionals, taken apart into the arrays that they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .detection import count_nan_inf
from .dtypes import is_numeric
from .results import Counts

# A tensor, a sequence, a map, or None for an absent input or an empty optional.
Value: TypeAlias = "NDArray[Any] | list[Any] | dict[Any, Any] | None"


class Pair(NamedTuple):
    """A side is None where it has no such array."""

    name: str
    value: NDArray[Any] | None
    reference: NDArray[Any] | None


def leaves(name: str, value: Value) -> Iterator[tuple[str, NDArray[Any]]]:
    """A tensor as it is, the items of a sequence as name[0]…, and a map as its keys and values."""
    if isinstance(value, dict):
        keys = sorted(value)
        yield f"{name}.keys", np.array(keys)
        yield f"{name}.values", np.array([value[key] for key in keys])
    elif isinstance(value, list) and _is_table(value):  # a classifier's scores, a map to a row
        keys = sorted(value[0])
        yield f"{name}.keys", np.array(keys)
        yield f"{name}.values", np.array([[row[key] for key in keys] for row in value])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(f"{name}[{index}]", item)
    elif value is not None:
        yield name, np.asarray(value)


def paired_leaves(name: str, value: Value, reference: Value) -> Iterator[Pair]:
    ours, theirs = dict(leaves(name, value)), dict(leaves(name, reference))
    return (Pair(leaf, ours.get(leaf), theirs.get(leaf)) for leaf in ours | theirs)


def _is_table(rows: list[Any]) -> bool:
    return bool(rows) and all(
        isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows
    )


def holds_values(values: Iterable[Value]) -> bool:
    """Whether any of these has an element, as empty tensors and sequences of those have not."""
    return any(array.size for value in values for _, array in leaves("", value))


def count_bad(values: Iterable[Value]) -> Counts:
    """The NaN and Inf in all of these together. Text has none."""
    arrays = [array for value in values for _, array in leaves("", value)]
    counts = (count_nan_inf(x) if is_numeric(x.dtype) else Counts(0, 0, 0, x.size) for x in arrays)
    return sum(counts, Counts())
