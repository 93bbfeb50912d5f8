"""Finding a tensor whose dtype is not the one that its model declares.

A strict run never reads the declarations, but a runtime refuses to load such a model.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...models.validation import dtype_name
from ...tensors.values import Value


class Declarations:
    """A model's declared dtypes, and the first tensor that was found to break one."""

    def __init__(self, dtypes: Mapping[str, str]) -> None:
        self.first_broken: str | None = None  # reads after the model's name
        self._dtypes = dtypes

    def check(self, name: str, value: Value) -> None:
        """Hold one computed value to its declaration."""
        declared = self._dtypes.get(name)
        tensor = value[0] if isinstance(value, list) and value else value
        if self.first_broken or declared is None or not isinstance(tensor, np.ndarray):
            return
        if (found := dtype_name(tensor)) != declared:
            self.first_broken = (
                f"declares {name!r} as {declared}, but it is {found}, "
                "so onnxruntime will not load it"
            )
