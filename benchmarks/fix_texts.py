"""T5's float16 fix from two plain sentences, on a hundred texts that it never saw.

Usage: python benchmarks/fix_texts.py MODELS_FOLDER
The texts, in texts.txt, are model-written. real_models.py turns them into t5_texts.npz.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from measure import print_table

import nanscope as ns
from nanscope.engine.execution.executors import OnnxRuntime
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.providers import CPU, make_session
from nanscope.engine.onnx.model import load_model

TEXTS = Path(__file__).with_name("texts.txt")
LENGTH = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    models = parser.parse_args().models
    report = ns.fix(models / "t5.onnx", models / "t5_plain.npz")
    fixed, backend = load_model(report.content), OnnxRuntime(CPU).backend()
    original, tokens = make_session(models / "t5.onnx", CPU), np.load(models / "t5_texts.npz")
    errors: dict[str, list[float]] = {"none": [], f"to {LENGTH}": [], "the worst length": []}
    for ids, mask in zip(tokens["input_ids"], tokens["attention_mask"], strict=True):
        length = int(mask.sum())
        end = max(length, LENGTH)
        inputs = {"input_ids": ids[None, :end], "attention_mask": mask[None, :end]}
        (ours,) = strict_run(fixed, inputs, backend).values()
        theirs = original.run(None, inputs)[0].astype(np.float64)
        # No position reads the padding, so the first n positions are the output for n tokens.
        gaps, sizes = (np.square(x[0]).sum(axis=1).cumsum() for x in (ours - theirs, theirs))
        by_length = np.sqrt(gaps / sizes)[length - 1 :]
        for found, error in zip(
            errors.values(), by_length[[0, -1, by_length.argmax()]], strict=True
        ):
            found.append(error)
    texts = TEXTS.read_text(encoding="utf-8").splitlines()
    print(f"{report.verdict}, at {report.size_ratio:.1%} of the size (target: at most 60%)\n")
    print_table(
        ("padding", "median error", "worst (target: 0.006)", "on the text"),
        [
            (name, f"{np.median(x):.2g}", f"{max(x):.2g}", texts[int(np.argmax(x))][:40])
            for name, x in errors.items()
        ],
    )


if __name__ == "__main__":
    main()
