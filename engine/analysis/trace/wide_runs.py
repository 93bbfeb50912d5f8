"""Float32 runs of a float16 or bfloat16 graph, in which only chosen tensors are rounded."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

from ...execution.backend import Backend, is_random
from ...execution.events import Loaded, Step
from ...execution.stepper import Stepper
from ...onnx.address import Kind
from ...onnx.graph import Node
from ...onnx.model import Model
from ...tensors.agreement import Precision
from ...tensors.dtypes import Array, float_format
from ...tensors.values import Value
from .results import Record

NARROW: dict[str, Any] = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
# What to make of one float32 tensor, given the record of its narrow form.
Change = Callable[[Array, Record], Array]


@dataclass(frozen=True)
class WideRuns:
    """Runs one input set. `narrow` has the record of each tensor that the strict run rounded."""

    model: Model
    values: Mapping[str, Value]
    new_backend: Callable[[], Backend]
    narrow: Mapping[tuple[Kind, str], Record]

    def outputs(
        self, chosen: Collection[Record] = (), change: Change | None = None, *, native: bool = False
    ) -> dict[str, Value]:
        """The outputs when the chosen tensors are rounded, or else changed by `change`.

        With `native`, the chosen nodes also compute on narrow operands.
        """
        picked = {record.address.identity: record for record in chosen}
        backend = _Widened(self.new_backend(), self.narrow, picked if native else ())
        stepper = Stepper(self.model, self.values, backend)
        with np.errstate(all="ignore"):
            for event in stepper:
                if isinstance(event, Loaded | Step):
                    address = event.node.address if isinstance(event, Step) else event.address
                    for held in event.outputs if isinstance(event, Step) else [event.held]:
                        held.value = x = _widened(held.value)
                        is_float32 = isinstance(x, np.ndarray) and x.dtype == np.float32
                        if is_float32 and (record := picked.get(address.identity)):
                            held.value = (change or rounded)(np.asarray(x), record)
        return stepper.values


def rounded(x: Array, record: Record) -> Array:
    """A float32 tensor with only the values that its narrow dtype has. A stored one saturates."""
    if record.op_type in (None, "Constant", "ConstantOfShape"):
        limit = float_format(record.dtype).max
        x = np.where(np.isinf(x), x, x.clip(-limit, limit))
    return np.asarray(x.astype(NARROW[record.dtype]), np.float32)


class _Widened:
    """A backend whose Casts do not narrow. Random nodes stay narrow, so that they draw the same."""

    def __init__(
        self,
        backend: Backend,
        narrow: Mapping[tuple[Kind, str], Record],
        native: Collection[tuple[Kind, str]],
    ) -> None:
        self.follows_specification, self.notes = backend.follows_specification, backend.notes
        self._backend, self._narrow, self._native = backend, narrow, native

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        narrow_types = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
        if node.standard_op == "Cast" and node.attribute("to") in narrow_types:
            return [np.asarray(inputs[0]).astype(np.float32)]
        identity = node.address.identity
        record = self._narrow.get(identity)
        if record and (identity in self._native or is_random(node, inputs)):
            inputs = [_as(x, NARROW[record.dtype]) for x in inputs]
        return self._backend.run(node, inputs)


def _as(value: Value, dtype: Any) -> Value:
    is_float32 = isinstance(value, np.ndarray) and value.dtype == np.float32
    return np.asarray(value, dtype) if is_float32 else value


def _widened(value: Value) -> Value:
    if isinstance(value, list):
        return [np.asarray(_widened(item)) for item in value]
    return value if Precision.of(value) is Precision.FULL else np.asarray(value, np.float32)
