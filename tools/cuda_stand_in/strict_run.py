#!/usr/bin/env python3
"""Make one strict run on the stand-in, and print what the device held. check.py runs this.

Usage: LD_LIBRARY_PATH=FOLDER strict_run.py MODEL INPUTS
"""

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from build import RUNTIME

from nanscope.engine.execution.backend import Backend
from nanscope.engine.execution.prepared import prepare
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.job import Job
from nanscope.engine.onnx.graph import Node
from nanscope.engine.tensors.values import Value


class WithTrueValues:
    """Runs each node on the device, and overwrites its results with the CPU's.

    No kernel runs on the stand-in, so a shape that the model computes would be wrong.
    """

    follows_specification = False

    def __init__(self, device: Backend, cpu: Backend) -> None:
        self.notes = device.notes
        self._device, self._cpu = device, cpu

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        results = self._device.run(node, inputs)
        for result, true in zip(results, self._cpu.run(node, inputs), strict=True):
            if isinstance(result, np.ndarray):
                result[...] = true  # in place: the backend knows its results by their identity
        return results


def main(model: Path, inputs: Path) -> None:
    job, on_cpu = (prepare(Job(model, (inputs,), provider=name)) for name in ("cuda", "cpu"))
    backend = WithTrueValues(job.executor.backend(fallback=False), on_cpu.executor.backend())
    strict_run(job.model, job.sets[0].values, backend)
    print(f"nodes on the device: {len(job.executor.own_nodes)}")
    print(f"nodes on the CPU: {len(job.cpu_nodes)}", flush=True)
    ctypes.CDLL(RUNTIME).report()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
