"""The cost and the result of `nanscope fix` on the real models.

Usage: python benchmarks/fix.py MODELS_FOLDER
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import best_seconds, nanscope_command, print_table

import nanscope as ns
from nanscope.engine.execution.executors import OnnxRuntime
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.providers import CPU
from nanscope.engine.onnx.model import load_model
from nanscope.engine.tensors.comparison import compare


def command_seconds(*arguments: str | Path) -> float:
    run = partial(subprocess.run, nanscope_command(*arguments), capture_output=True, check=True)
    return best_seconds(run, repeats=2)


def strict_error(new: Path, old: Path, inputs: Path) -> float:
    values = dict(np.load(inputs))
    ours, theirs = (
        strict_run(load_model(m), values, OnnxRuntime(CPU).backend()) for m in (new, old)
    )
    return max(compare(ours[name], theirs[name]).relative_error for name in theirs)


def t5_targets(models: Path, fixed: Path) -> None:
    t5, plain = models / "t5.onnx", ("--inputs", models / "t5_plain.npz")
    trace = command_seconds("trace", t5, *plain)
    fix = command_seconds("fix", t5, *plain, "-o", fixed, "--force")
    error = strict_error(fixed, t5, models / "t5_varied.npz")
    print_table(
        ("T5, calibrated on t5_plain.npz", "measured", "target"),
        [
            ("fix ÷ trace, whole process", f"{fix / trace:.1f} ({fix:.1f} s)", "at most 10"),
            ("size ÷ float32", f"{fixed.stat().st_size / t5.stat().st_size:.0%}", "at most 60%"),
            ("relative error on t5_varied.npz", f"{error:.2g}", "at most 0.01"),
        ],
    )


def other_models(models: Path) -> None:
    piper = dict(np.load(models / "piper.npz"))
    piper["scales"] = np.array([0, 1, 0], np.float32)  # noise, length, noise of the durations
    rows = []
    for name, inputs in (
        ("t5_fp16.onnx", models / "t5_plain.npz"),
        ("minilm.onnx", models / "minilm_2x64.npz"),
        ("piper.onnx", piper),
    ):
        report = ns.fix(models / name, inputs)
        figures = (f"{report.relative_error:.2g}", f"{report.size_ratio:.0%}", len(report.kept))
        rows.append((name, report.verdict, *figures))
    print_table(("model", "verdict", "relative error", "size", "nodes in float32"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    models = parser.parse_args().models
    with tempfile.TemporaryDirectory() as folder:
        t5_targets(models, Path(folder) / "t5_mixed.onnx")
    other_models(models)


if __name__ == "__main__":
    main()
