"""Replacing bad values on their way to a new file, and counting them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import UsageError
from ..tensors.detection import count_nan_inf
from ..tensors.dtypes import Array
from ..tensors.replacing import replace_nan_inf
from .storage import Stream
from .tensor import NamedTensor


@dataclass(slots=True, kw_only=True)
class Replacer:
    """Replaces NaN and Inf as `replace_nan_inf` does, and counts what it has replaced."""

    nan: float
    pos_inf: float | None
    neg_inf: float | None
    replaced: int = 0
    tensors: int = 0

    def repair(self, name: str, values: Array) -> Array | None:
        """A repaired copy of a whole tensor, or None if nothing in it changes."""
        repaired = self._repair_chunk(name, values)
        self.tensors += repaired is not None
        return repaired

    def chunks(self, tensor: NamedTensor, storage: Stream) -> Iterator[bytes]:
        """The bytes of the tensor's repaired values, a chunk at a time."""
        before = self.replaced
        for chunk in storage.chunks(0, tensor.size):
            repaired = self._repair_chunk(tensor.name, tensor.typed(chunk))
            yield (chunk if repaired is None else repaired).tobytes()
        self.tensors += self.replaced > before

    def _repair_chunk(self, name: str, values: Array) -> Array | None:
        bad = count_nan_inf(values).total_issues
        if not bad:
            return None
        try:
            repaired = replace_nan_inf(
                values, nan=self.nan, pos_inf=self.pos_inf, neg_inf=self.neg_inf
            )
        except UsageError as error:
            raise UsageError(f"tensor {name!r}: {error}") from error
        replaced = bad - count_nan_inf(repaired).total_issues  # a kind may be kept on purpose
        self.replaced += replaced
        return repaired if replaced else None
