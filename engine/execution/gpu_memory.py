"""Bounding what a strict run holds on a CUDA device, and what it copies there."""

from __future__ import annotations

import re
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..models import cuda
from ..models.providers import failure, runtime
from ..models.runtime import run_session
from ..tensors.dtypes import Array
from ..tensors.values import Value

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtValue, SessionOptions

# A result stays on the device for its readers, if it is this large, up to so many bytes in all.
_WORTH_KEEPING, _MOST_KEPT = 1 << 16, 64 << 20
_EXACT_SIZES = 1  # onnxruntime's kSameAsRequested
_PLAIN_TENSOR = re.compile(r"tensor\((float|float16|double|bool|u?int(8|16|32|64))\)")


class GpuMemory:
    """Runs one-node sessions in one arena, and keeps their latest results on the device.

    Every result is still copied back once, since the observers read it.
    """

    def __init__(self, device: int) -> None:
        self._device = device
        # By the id of the copy on the host, oldest first.
        self._kept: OrderedDict[int, tuple[weakref.ref[Array], OrtValue, int]] = OrderedDict()

    def share_arena(self, options: SessionOptions) -> None:
        """Left alone, each session would keep an arena as large as its largest run."""
        _register_arena(self._device)
        options.add_session_config_entry("session.use_env_allocators", "1")

    def run(self, session: InferenceSession, feeds: Mapping[str, Value]) -> list[Value]:
        """Like `run_session`, but inputs that are still on the device are not sent again."""
        self._forget()
        ends = (*session.get_inputs(), *session.get_outputs())
        if not all(_PLAIN_TENSOR.fullmatch(end.type) for end in ends):
            return run_session(session, feeds)
        try:
            return self._run_bound(session, feeds)
        except Exception as error:  # its exceptions share no narrower base
            raise failure("failed", error, on_cuda=True) from error

    def _run_bound(self, session: InferenceSession, feeds: Mapping[str, Any]) -> list[Value]:
        binding = session.io_binding()
        on_host = []  # a binding only borrows these
        for name, value in feeds.items():
            if id(value) in self._kept:
                binding.bind_ortvalue_input(name, self._kept[id(value)][1])
            else:
                on_host.append(np.asarray(value, value.dtype.newbyteorder("="), order="C"))
                binding.bind_cpu_input(name, on_host[-1])
        for output in session.get_outputs():
            binding.bind_output(output.name, "cuda", self._device)
        options = runtime().RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", f"gpu:{self._device}")
        binding.synchronize_inputs()
        session.run_with_iobinding(binding, options)
        binding.synchronize_outputs()
        results = binding.copy_outputs_to_cpu()
        for result, on_device in zip(results, binding.get_outputs(), strict=True):
            if result.nbytes >= _WORTH_KEEPING:
                self._kept[id(result)] = (weakref.ref(result), on_device, result.nbytes)
        return list(results)

    def _forget(self) -> None:
        """Drop the results that the run has dropped, and then the oldest that do not fit."""
        for key in [key for key, (host, _, _) in self._kept.items() if host() is None]:
            del self._kept[key]
        while sum(size for _, _, size in self._kept.values()) > _MOST_KEPT:
            self._kept.popitem(last=False)


@cache
def _register_arena(device: int) -> None:
    ort = runtime()
    kind = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = ort.OrtMemoryInfo("Cuda", kind, device, ort.OrtMemType.DEFAULT)
    arena = ort.OrtArenaCfg({"arena_extend_strategy": _EXACT_SIZES})
    settings = {"device_id": str(device)}
    ort.create_and_register_allocator_v2(cuda.EXECUTION_PROVIDER, memory, settings, arena)
