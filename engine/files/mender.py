"""Replacing bad values on their way to a new file, and counting them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import IO

from nanscope.engine.errors import UsageError
from nanscope.engine.files.storage import Stream
from nanscope.engine.files.tensor import NamedTensor
from nanscope.engine.tensors.detection import count_nan_inf, replace_nan_inf
from nanscope.engine.tensors.dtypes import Array


@dataclass(slots=True, kw_only=True)
class Mender:
    nan: float
    pos_inf: float | None
    neg_inf: float | None
    replaced: int = 0
    tensors: int = 0

    def mend(self, name: str, values: Array) -> Array | None:
        """A repaired copy of a whole tensor, or None if nothing in it changes."""
        mended = self._mend_chunk(name, values)
        self.tensors += mended is not None
        return mended

    def copy(self, tensor: NamedTensor, storage: Stream, file: IO[bytes]) -> None:
        """Write the tensor's repaired values to `file`, a chunk at a time."""
        before = self.replaced
        for chunk in storage.chunks(0, tensor.size):
            mended = self._mend_chunk(tensor.name, tensor.typed(chunk))
            file.write((chunk if mended is None else mended).tobytes())
        self.tensors += self.replaced > before

    def _mend_chunk(self, name: str, values: Array) -> Array | None:
        bad = count_nan_inf(values).total_issues
        if not bad:
            return None
        try:
            mended = replace_nan_inf(
                values, nan=self.nan, pos_inf=self.pos_inf, neg_inf=self.neg_inf
            )
        except UsageError as error:
            raise UsageError(f"tensor {name!r}: {error}") from error
        replaced = bad - count_nan_inf(mended).total_issues  # a kind may be kept on purpose
        self.replaced += replaced
        return mended if replaced else None
