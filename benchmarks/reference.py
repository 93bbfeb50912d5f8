"""The time that our reference takes on real models, against onnx's.

Usage: python benchmarks/reference.py MODELS_FOLDER
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from light_models import with_he_weights
from measure import best_seconds, print_table
from onnx.reference import ReferenceEvaluator

from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.onnx.model import load_model

INPUTS = {
    "minilm": "minilm_2x64",
    "minilm_fp16": "minilm_2x64",
    "minilm_q8": "minilm_2x64",
    "t5": "t5_plain",
    "t5_fp16": "t5_plain",
    "piper": "piper",
    "kokoro": "kokoro",
}
PATIENCE = 8  # seconds; the stock reference takes minutes on some models


def ours(model: Path, inputs: Path) -> None:
    strict_run(load_model(model), dict(np.load(inputs)), ReferenceBackend())


def stock(model: Path, inputs: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        ReferenceEvaluator(str(model)).run(None, dict(np.load(inputs)))


def seconds(executor: Callable[[Path, Path], None], model: Path, inputs: Path) -> float | None:
    """The time to load and run, without imports, or None if it fails."""
    try:
        return best_seconds(partial(executor, model, inputs), repeats=1)
    except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
        return None


def against_stock(name: str, model: Path, inputs: Path) -> list[str]:
    with multiprocessing.get_context("fork").Pool(1) as pool:  # leaving it ends the process
        mine = pool.apply(seconds, (ours, model, inputs))
        try:
            theirs = pool.apply_async(seconds, (stock, model, inputs)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return [name, f"{mine:.2f}", f"> {PATIENCE}", f"> {PATIENCE / mine:.0f}", "> 1"]
    if theirs is None:
        return [name, f"{mine:.2f}", "fails", "", ""]
    return [name, f"{mine:.2f}", f"{theirs:.2f}", f"{theirs / mine:.1f}", "> 1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    folder = parser.parse_args().models
    importlib.import_module("onnx.reference.ops")  # before the forks, so that nobody pays for it
    with tempfile.TemporaryDirectory() as scratch:
        cases = {
            name: (folder / f"{name}.onnx", folder / f"{feed}.npz") for name, feed in INPUTS.items()
        }
        cases |= {name: with_he_weights(name, Path(scratch)) for name in ("squeezenet", "resnet50")}
        rows = [against_stock(name, *paths) for name, paths in cases.items()]
    print_table(["model", "ours (s)", "onnx.reference (s)", "times faster", "target"], rows)


if __name__ == "__main__":
    main()
