"""What a step changes besides the weights, saved so that it can be run again."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch

from .tensors import PLAIN, Tensor, dense


class Snapshot:
    """The random states and a model's buffers, and then any GradScaler's state."""

    def __init__(self, modules: list[Any], devices: set[Any]) -> None:
        self._random = random.getstate(), np.random.get_state(), torch.get_rng_state()
        accelerators = (device for device in devices if device.type not in ("cpu", "meta"))
        self._devices = {
            one: torch.get_device_module(one).get_rng_state(one) for one in accelerators
        }
        self.buffers = [
            (module, name, buffer, buffer.clone())
            for module in modules
            for name, buffer in module._buffers.items()
            if type(buffer) in PLAIN or (buffer is not None and dense(buffer) is not None)
        ]
        self._scalers: dict[Any, tuple[Tensor | None, Tensor | None]] = {}

    def add_scaler(self, scaler: Any) -> None:
        if scaler not in self._scalers:
            self._scalers[scaler] = _cloned(scaler._scale), _cloned(scaler._growth_tracker)

    def restore(self) -> None:
        random.setstate(self._random[0])
        np.random.set_state(self._random[1])
        torch.set_rng_state(self._random[2])
        for device, state in self._devices.items():
            torch.get_device_module(device).set_rng_state(state, device)
        for module, name, buffer, copy in self.buffers:
            module._buffers[name] = buffer
            if buffer.shape == copy.shape:
                buffer.copy_(copy)
            else:
                buffer.data = copy.clone()
        for scaler, (scale, tracker) in self._scalers.items():
            scaler._scale, scaler._growth_tracker = _cloned(scale), _cloned(tracker)
            scaler._per_optimizer_states.clear()


def _cloned(x: Tensor | None) -> Tensor | None:
    return None if x is None else x.clone()
