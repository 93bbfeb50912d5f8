"""How close each tensor of a float32 run comes to the two ends of a narrower dtype's range."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from ...execution.backend import Backend
from ...execution.events import Event, Loaded, Step
from ...execution.stepper import NodeError, Stepper
from ...onnx.address import Address
from ...onnx.model import Model
from ...tensors.dtypes import Array, float_format, is_float
from ...tensors.fillers import CERTAIN_FILLER
from ...tensors.values import Value
from .results import Flush, Forecast, Headroom


def forecast(model: Model, values: Mapping[str, Value], backend: Backend, dtype: str) -> Forecast:
    """Run a model as it is, and measure each tensor against the range of `dtype`."""
    limits = float_format(dtype)
    largest: dict[Address, float] = {}
    flushes: dict[Address, Flush] = {}
    saturated: dict[Address, None] = {}
    has_filler = False
    with suppress(NodeError), np.errstate(all="ignore"):  # the trace itself reports a failure
        for event in Stepper(model, values, backend):
            for address, tensor, is_stored in _floats(event):
                finite = tensor[np.isfinite(tensor)]
                if is_stored and np.abs(finite).max(initial=0) > limits.max:
                    saturated[address] = None
                has_filler |= is_stored and bool(finite.min(initial=0) <= CERTAIN_FILLER)
                sizes = np.abs(finite[finite > CERTAIN_FILLER] if has_filler else finite)
                top = float(sizes.max(initial=0))
                if top and address not in saturated:
                    largest[address] = max(top, largest.get(address, 0))
                lost = sizes[(sizes > 0) & (sizes <= limits.smallest_subnormal / 2)]
                # Most large tensors have a few specks; what matters is losing most of one.
                if 2 * lost.size > np.count_nonzero(sizes):
                    flush = Flush(address, lost.size, tensor.size, float(lost.max()))
                    flushes.setdefault(address, flush)
    ranked = sorted(largest.items(), key=lambda item: -item[1])
    return Forecast(
        dtype=dtype,
        headroom=tuple(Headroom(address, top, limits.max / top) for address, top in ranked),
        flushed=tuple(flushes.values()),
        saturated=tuple(saturated),
    )


def _floats(event: Event) -> Iterator[tuple[Address, Array, bool]]:
    """The float tensors that an event brings, with its address, and whether it stores them."""
    if isinstance(event, Loaded):
        address, helds, is_stored = event.address, [event.held], event.is_weight
    elif isinstance(event, Step):
        address, helds = event.node.address, list(event.outputs)
        is_stored = event.node.op_type in ("Constant", "ConstantOfShape")
    else:
        return
    for held in helds:
        if isinstance(held.value, np.ndarray) and is_float(held.value.dtype):
            tensor = held.value
            yield address, tensor if tensor.itemsize >= 4 else tensor.astype(np.float32), is_stored
