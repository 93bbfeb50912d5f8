"""How a view gets the intermediate tensors, of which a report keeps only statistics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ..onnx.address import Address
from ..tensors.dtypes import Array


@dataclass(frozen=True, slots=True)
class Fetched:
    """One tensor for a heatmap. Of two that are compared, a side that lacks it is None."""

    name: str
    value: Array | None
    reference: Array | None = None
    is_input: bool = False
    axis_names: tuple[str | None, ...] = ()


class TensorSource(Protocol):
    """Gives the tensors at an address. A command is one: it runs its model again."""

    def tensors(self, address: Address, set_index: int = 0) -> list[Fetched]:
        """The most telling first. It may run a model, so call it in the worker."""
        ...
