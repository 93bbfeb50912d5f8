"""The reference as a backend of its own, and as onnxruntime's fallback."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..models.providers import CPU
from ..onnx.graph import Node
from ..tensors.values import Value
from .backend import Backend, UnsupportedNode
from .onnxruntime_backend import OnnxRuntimeBackend

_ROOT_OF_INF = (
    "this onnxruntime's CPU provider gives NaN for the Sqrt of +Inf;"
    " in float16 the strict run used +Inf, as IEEE 754 does"
)


def reference_backend(seed: int = 0) -> Backend:
    # onnx.reference is slow to import, and most traces never need it.
    from .reference.backend import ReferenceBackend

    return ReferenceBackend(seed)


class WithFallback:
    """onnxruntime, with the reference computing what it has no kernel for; `notes` says so."""

    follows_specification = False

    def __init__(self, first: Backend, seed: int) -> None:
        self.notes: list[str] = []
        self._notes: dict[str, str] = {}
        self._first = first
        self._seed = seed
        self._replaced: dict[str, dict[str, None]] = {}

    @cached_property
    def _reference(self) -> Backend:
        return reference_backend(self._seed)

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        try:
            return self._with_exact_root(node, inputs, self._first.run(node, inputs))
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
        self._note(
            "kernels", f"the reference computed what onnxruntime has no kernel for: {listed}"
        )
        return outputs

    def _with_exact_root(
        self, node: Node, inputs: Sequence[Value], outputs: list[Value]
    ) -> list[Value]:
        """Mend the root of a float16 +Inf, which the CPU provider of onnxruntime 1.20 makes NaN.

        That Inf mostly comes from the strict run's own rounding, so no plain run has the NaN, and
        float16 hardware does not make it.
        """
        if node.standard_op != "Sqrt" or getattr(inputs[0], "dtype", None) != np.float16:
            return outputs
        x, root = np.asarray(inputs[0]), np.asarray(outputs[0])
        spoilt = np.isposinf(x) & np.isnan(root)
        if not spoilt.any():
            return outputs
        (on_cpu,) = OnnxRuntimeBackend(CPU).run(node, inputs)
        if not np.isnan(np.asarray(on_cpu)[spoilt]).all():  # the flaw is another provider's own
            return outputs
        self._note("root", _ROOT_OF_INF)
        return [np.where(spoilt, x, root)]

    def _note(self, topic: str, note: str) -> None:
        self._notes[topic] = note
        self.notes[:] = self._notes.values()
