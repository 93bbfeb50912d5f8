"""A guarded step's arguments as they were before it, so that a replay gets the same."""

from __future__ import annotations

import copy
from collections import UserDict, UserList
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import torch

from .tensors import Tensor

_NESTING = 4
_LONGEST = 1024  # a longer list is copied, but not looked into


class Arguments:
    """Containers are copied. Tensors are too large for that, so only their versions are noted."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._versions: list[tuple[Tensor, int]] = []
        self.args, self.kwargs = self._copied(args, 0), self._copied(kwargs, 0)

    def changed(self) -> list[Tensor]:
        """The tensors that have been written to since."""
        return [x for x, version in self._versions if x._version != version]

    def _copied(self, value: Any, depth: int) -> Any:
        if isinstance(value, torch.Tensor):
            if not value.is_inference():
                self._versions.append((value, value._version))
            return value
        if depth > _NESTING:
            return value
        if isinstance(value, tuple):
            parts = [self._copied(part, depth + 1) for part in value]
            if type(value) is tuple:
                return tuple(parts)
            return value._make(parts) if hasattr(value, "_make") else value
        own: Any
        if isinstance(value, dict | list):
            own = items = copy.copy(value)
        elif isinstance(value, UserDict | UserList):
            own = copy.copy(value)
            own.data = items = copy.copy(value.data)
        elif _is_record(value):
            own = copy.copy(value)
            items = vars(own)
        else:
            return value
        if len(items) <= _LONGEST:
            for key, part in list(items.items() if isinstance(items, dict) else enumerate(items)):
                if (copied := self._copied(part, depth + 1)) is not part:
                    items[key] = copied
        return own


def _is_record(value: object) -> bool:
    is_data = is_dataclass(value) and not isinstance(value, type | torch.nn.Module)
    return (is_data or isinstance(value, SimpleNamespace)) and hasattr(value, "__dict__")
