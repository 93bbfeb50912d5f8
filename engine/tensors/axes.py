"""An axis whose positions have names, as a table's rows and columns do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self


class LabelledAxis(str):
    """An axis's name, even an empty one, with a label for each position that goes where it goes."""

    labels: Sequence[str]

    def __new__(cls, name: str, labels: Sequence[str] = ()) -> Self:
        axis = super().__new__(cls, name)
        axis.labels = labels
        return axis


def labels_of(axis: int | None, names: Sequence[str | None]) -> Sequence[str]:
    """The labels along an axis, or none."""
    name = None if axis is None else names[axis]
    return name.labels if isinstance(name, LabelledAxis) else ()
