"""The cost of `nanscope run`, and the margins that real models leave under its tolerances.

Usage: python benchmarks/run.py MODELS_FOLDER
"""

from __future__ import annotations

import argparse
from pathlib import Path

from measure import nanscope_command, plain_run_command, print_table, process_cost

import nanscope as ns
from nanscope.engine.tensors.agreement import worst_element

HEALTHY = (
    ("minilm", "minilm_2x64"),
    ("t5", "t5_varied"),
    ("minilm_fp16", "minilm_2x64"),
    ("piper", "piper"),
)


def costs(folder: Path) -> None:
    model, inputs = folder / "minilm.onnx", folder / "minilm_8x256.npz"
    plain = process_cost(plain_run_command(model, inputs), repeats=5)
    rows = [("one plain run", f"{plain.seconds:.2f}", "1", f"{plain.megabytes:.0f}", "1", "")]
    for flags, target in (((), "3.3 and 1.5"), (("--every-node",), ""), (("--no-check",), "")):
        cost = process_cost(nanscope_command("run", model, "--inputs", inputs, *flags), repeats=5)
        if cost.exit_code or plain.exit_code:
            raise SystemExit(f"a run of {model} failed")
        rows.append(
            (
                " ".join(("nanscope run", *flags)),
                f"{cost.seconds:.2f}",
                f"{cost.seconds / plain.seconds:.1f}",
                f"{cost.megabytes:.0f}",
                f"{cost.megabytes / plain.megabytes:.1f}",
                target,
            )
        )
    print_table(("MiniLM, 8×256", "seconds", "ratio", "private MB", "ratio", "at most"), rows)


def margins(folder: Path) -> None:
    rows = []
    for model, inputs in HEALTHY:
        report = ns.run(folder / f"{model}.onnx", folder / f"{inputs}.npz")
        (output,) = report.outputs
        element, _ = worst_element(output.value, output.reference)
        figures = (output.relative_error, output.tolerance.relative)
        figures += (element, output.tolerance.element)
        rows.append((model, report.verdict, *(f"{figure:.2g}" for figure in figures)))
    print_table(("model", "verdict", "relative error", "bound", "worst element", "bound"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of real models and their inputs")
    folder = parser.parse_args().folder
    costs(folder)
    margins(folder)
