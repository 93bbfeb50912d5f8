"""Operators that only hand values on. onnxruntime would copy them, and cannot type empty ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def _position(sequence: list[Any], position: Any, *, past_end: int = 0) -> int:
    index = int(np.asarray(position).item())
    if not -len(sequence) <= index < len(sequence) + past_end:
        raise IndexError(f"position {index} is outside a sequence of {len(sequence)}")
    return index + len(sequence) if index < 0 else index


def _insert(sequence: list[Any], tensor: Any, position: Any = None) -> list[Any]:
    index = len(sequence) if position is None else _position(sequence, position, past_end=1)
    return [*sequence[:index], tensor, *sequence[index:]]


def _erase(sequence: list[Any], position: Any = None) -> list[Any]:
    index = _position(sequence, -1 if position is None else position)
    return [*sequence[:index], *sequence[index + 1 :]]


def _element(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional is empty")
    return optional


CONTAINER_OPERATORS: dict[str, Callable[..., Any]] = {
    "Identity": lambda value: value,
    "Optional": lambda value=None: value,
    "OptionalGetElement": _element,
    "OptionalHasElement": lambda value=None: np.array(value is not None),
    "SequenceAt": lambda sequence, position: sequence[_position(sequence, position)],
    "SequenceConstruct": lambda *tensors: list(tensors),
    "SequenceEmpty": list,
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda sequence: np.array(len(sequence), np.int64),
}
