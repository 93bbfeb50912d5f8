"""Timing and memory helpers that the benchmarks share."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_PLAIN_RUN = (
    "import sys, numpy, onnxruntime\n"
    "onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])))"
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of private memory, summed over the process and its children
    exit_code: int


def best_seconds(work: Callable[[], object], *, repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def private_megabytes(pid: int) -> float:
    """Resident memory that no file backs, of a process and all its descendants."""
    total = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                memory = process.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
    return total / 1e6


def process_cost(command: Sequence[str | Path], *, repeats: int = 3) -> Cost:
    """The best time of `repeats` runs, and the memory of one more, since sampling takes time."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    peak = 0.0
    with subprocess.Popen(command, **quiet) as process:
        while process.poll() is None:
            peak = max(peak, private_megabytes(process.pid))
            time.sleep(0.005)
    seconds = best_seconds(lambda: subprocess.run(command, **quiet), repeats=repeats)
    return Cost(seconds, peak, process.returncode)


def cpu_seconds(command: Sequence[str | Path], *, repeats: int = 3) -> float:
    """The least CPU time of `repeats` runs, with that of the children which the command awaits."""

    def spent() -> float:
        return os.times().children_user + os.times().children_system

    times = []
    for _ in range(repeats):
        before = spent()
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append(spent() - before)
    return min(times)


def nanscope_command(*arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", "nanscope", *arguments]


def plain_run_command(model: Path, inputs: Path) -> list[str | Path]:
    """The peer of the model commands: a script that does one ordinary onnxruntime run."""
    return [sys.executable, "-c", _PLAIN_RUN, model, inputs]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()
