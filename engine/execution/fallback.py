"""The reference as a backend of its own, and as onnxruntime's fallback."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..onnx.graph import Node
from ..tensors.values import Value
from .backend import Backend, UnsupportedNode


def reference_backend(seed: int = 0) -> Backend:
    # onnx.reference is slow to import, and most traces never need it.
    from .reference.backend import ReferenceBackend

    return ReferenceBackend(seed)


class WithFallback:
    """onnxruntime, with the reference computing what it has no kernel for; `notes` says so."""

    follows_specification = False

    def __init__(self, first: Backend, seed: int) -> None:
        self.notes: list[str] = []
        self._first = first
        self._seed = seed
        self._replaced: dict[str, dict[str, None]] = {}

    @cached_property
    def _reference(self) -> Backend:
        return reference_backend(self._seed)

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        try:
            return self._first.run(node, inputs)
        except UnsupportedNode as refusal:
            try:
                outputs = self._reference.run(node, inputs)
            except MemoryError:
                raise
            except Exception as error:
                raise UnsupportedNode(
                    f"onnxruntime refuses it ({refusal}), and so does the reference ({error})"
                ) from error
        dtypes = [value.dtype for value in (*inputs, *outputs) if isinstance(value, np.ndarray)]
        dtype = next((str(dtype) for dtype in dtypes if dtype.kind != "b"), "these values")
        self._replaced.setdefault(dtype, {})[node.op_type] = None
        listed = "; ".join(f"{', '.join(ops)} on {on}" for on, ops in self._replaced.items())
        self.notes[:] = [f"the reference computed what onnxruntime has no kernel for: {listed}"]
        return outputs
