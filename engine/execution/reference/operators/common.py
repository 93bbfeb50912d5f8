"""What several operators need."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ....tensors.dtypes import is_float

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = Sequence[int]

_T = TypeVar("_T")


def integers(values: Array | Ints | None) -> tuple[int, ...]:
    """A list that is an attribute in some opsets and an input in others. Absent is empty."""
    return () if values is None else tuple(np.ravel(values).tolist())


def choose(attribute: str, value: str, options: Mapping[str, _T]) -> _T:
    if value not in options:
        raise NotImplementedError(f"{attribute}={value!r}")
    return options[value]


def refuse(**features: object) -> None:
    """Raises for the first of these inputs that is present, or attributes that is set."""
    for name, value in features.items():
        if isinstance(value, np.ndarray) or value:
            raise NotImplementedError(name)


def wide(x: Array) -> Array:
    """For an operator that gets its inputs as stored: narrow floats as float32."""
    return x.astype(np.float32) if x.itemsize < 4 and is_float(x.dtype) else x


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector shaped to broadcast along one axis of a tensor of that rank."""
    shape = [1] * rank
    shape[axis] = values.size
    return values.reshape(shape)


def plus(x: Array, bias: Array | None) -> Array:
    return x if bias is None else np.asarray(x + bias)


def axis_index(axis: int, rank: int) -> int:
    """An axis counted from 0, which must exist."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of bounds for a tensor of rank {rank}")
    return axis % rank
