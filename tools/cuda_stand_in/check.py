#!/usr/bin/env python3
"""Check what nanscope holds on a CUDA device, and how it fails there, with no GPU.

Usage: check.py minilm.onnx minilm_8x256.npz      (benchmarks/real_models.py makes both)
Needs: nanscope, and all that build.py needs. It exits with 1 if any check fails.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx
import onnx.parser
from build import build

MB = 10**6
# For MiniLM at 8×256: the counter, which of its figures, its limit, and its unit.
LIMITS = [
    ("device bytes", "peak", 200, MB),
    ("streams", "peak", 12, 1),  # one for each open session
    ("cuBLAS handles", "peak", 36, 1),
    ("bytes to the device", "total", 120, MB),
    ("bytes from the device", "total", 1800, MB),
]

NO_MEMORY = "the GPU ran out of memory"
NO_CODE = "this onnxruntime has no code for this generation of GPU"
NO_CUDNN = "cuDNN does not load"
# Each failure: how it is injected, the model, and its true cause. The probes meet the first three,
# and only the model itself meets the rest.
AT_THE_START = [
    ({"STAND_IN_OLD_GPU": "1"}, "plain", NO_CODE),
    ({"STAND_IN_HANDLES": "0"}, "plain", NO_MEMORY),
    ({"STAND_IN_MB": "0"}, "plain", NO_MEMORY),
]
MIDWAY = [
    ({"STAND_IN_HANDLES": "6"}, "plain", NO_MEMORY),
    ({"STAND_IN_MB": "8"}, "plain", NO_MEMORY),
    ({}, "convolution", NO_CUDNN),
]
# No shape in these depends on a value. A tensor takes 17 MB.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[1, 1, 2048, 2048] x) => (float[1, 1, 2048, 2048] y) <float[1, 1, 1, 1] w = {0.5}>
    {a = Relu(x)  b = Tanh(a)  c = Add(b, x)  d = Sigmoid(c)  y = %s(d, w)}"""


def python(folder: Path, setting: Mapping[str, str], *words: object) -> tuple[int, str, str]:
    """The exit code, output and errors of Python on the stand-in that is in `folder`."""
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("STAND_IN_")}
    env = {**inherited, **setting, "LD_LIBRARY_PATH": str(folder), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def said(passed: bool, line: str, evidence: str = "") -> bool:
    print(f"{'ok  ' if passed else 'FAIL'}  {line}", flush=True)
    if evidence and not passed:
        print(evidence[-1500:])
    return passed


def check_memory(folder: Path, model: Path, inputs: Path) -> Iterator[bool]:
    script = Path(__file__).resolve().with_name("strict_run.py")
    code, output, errors = python(folder, {}, script, model, inputs)
    nodes = ", ".join(line for line in output.splitlines() if line.startswith("nodes"))
    yield said(code == 0, f"a strict run of {model.name}; {nodes}", errors)
    for counter, which, limit, unit in LIMITS:
        found = re.search(rf"^{counter}: .*{which} (\d+)", output, re.MULTILINE)
        amount = int(found[1]) / unit if found else float("nan")
        figures = f"{amount:,.0f}{' MB' if unit == MB else ''}, of at most {limit:,}"
        yield said(amount <= limit, f"{counter}, {which}: {figures}")


def check_failures(folder: Path) -> Iterator[bool]:
    for name, operator in (("plain", "Mul"), ("convolution", "Conv")):
        onnx.save(onnx.parser.parse_model(MODEL % operator), folder / f"{name}.onnx")
    for setting, name, cause in AT_THE_START + MIDWAY:
        model, fixed = f"{name}.onnx", folder / "fixed.onnx"
        for command, *more in (["trace"], ["run"], ["diff", model], ["fix", "-o", fixed]):
            words = ["-m", "nanscope", command, model, *more, "--provider", "cuda"]
            code, output, errors = python(folder, setting, *words)
            passed = code == 2 and cause in errors and not output and not fixed.exists()
            yield said(passed, f"{label(setting)}, {command}: {cause}", output + errors)
            fixed.unlink(missing_ok=True)


def check_reports(folder: Path) -> Iterator[bool]:
    """`auto` never takes the stand-in, which has no cuDNN. Asked for by name, it is recorded."""
    trace = ["-m", "nanscope", "trace", "plain.onnx", "--json", "--provider"]
    for setting, _, cause in [*AT_THE_START, MIDWAY[-1]]:
        code, output, errors = python(folder, setting, *trace, "auto")
        report = json.loads(output) if code == 0 else {}
        note = f"auto took the CPU, because {cause}"
        passed = report.get("provider") == "cpu" and note in report["warnings"]
        yield said(passed, f"{label(setting)}: {note}", output + errors)
    _, output, errors = python(folder, {}, *trace, "cuda")
    passed = '"gpu": "stand-in"' in output and '"provider": "cuda:0"' in output
    yield said(passed, "a report records the GPU's name", output + errors)


def label(setting: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in setting.items()) or "no cuDNN"


def main(model: Path, inputs: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build(folder)
        passed = [
            *check_memory(folder, model, inputs),
            *check_failures(folder),
            *check_reports(folder),
        ]
    print(f"{sum(passed)} of {len(passed)} checks pass. None of this ran on a GPU.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    files = [Path(word).resolve() for word in sys.argv[1:]]
    if missing := [str(file) for file in files if not file.is_file()]:
        sys.exit(f"there is no file {missing[0]}")
    sys.exit(main(*files))
