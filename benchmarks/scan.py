"""Scanning checkpoints, against a script that uses safetensors and np.isfinite.

    python benchmarks/scan.py MODELS [--gigabytes 5]
    python benchmarks/scan.py --gguf

The second compares with dequantising by gguf. Each large file is written to the temporary folder
(TMPDIR), and removed afterwards.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that safetensors asks for)
import numpy as np
from measure import Cost, best_seconds, nanscope_command, print_table, process_cost
from safetensors import safe_open

import nanscope

# The peer pays for importing ml_dtypes only on the file that needs it.
CHECKPOINTS = {"gpt2.safetensors": "", "smollm2.safetensors": "import ml_dtypes\n"}
PEER_SCRIPT = """\
import sys, numpy, safetensors
with safetensors.safe_open(sys.argv[1], "np") as file:
    sys.exit(not all([numpy.isfinite(file.get_tensor(name)).all() for name in file.keys()]))
"""
GGUF_SCRIPT = """\
import sys, gguf, numpy
tensors = gguf.GGUFReader(sys.argv[1]).tensors
sys.exit(not all([numpy.isfinite(gguf.dequantize(t.data, t.tensor_type)).all() for t in tensors]))
"""


def peer(path: Path) -> list[bool]:
    with safe_open(path, "np") as file:
        return [np.isfinite(file.get_tensor(name)).all() for name in file.keys()]  # noqa: SIM118


def whole_process(command: list[str | Path], *, repeats: int, exit_code: int = 0) -> Cost:
    cost = process_cost(command, repeats=repeats)
    if cost.exit_code != exit_code:
        raise SystemExit(f"{command} exited with {cost.exit_code}, not {exit_code}")
    return cost


def write_large(path: Path, gigabytes: float) -> None:
    """float32 tensors of 256 MiB, with one NaN in the very last value."""
    tensor = np.random.default_rng(0).standard_normal((8192, 8192), np.float32)
    size = tensor.nbytes
    count = max(1, round(gigabytes * 1e9 / size))
    entries = {
        f"layer.{n}": {
            "dtype": "F32",
            "shape": tensor.shape,
            "data_offsets": [n * size, (n + 1) * size],
        }
        for n in range(count)
    }
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for n in range(count):
            tensor[-1, -1] = np.nan if n == count - 1 else 0
            file.write(tensor.data)


def compare_with_peer(models: Path) -> None:
    rows = []
    for name, imports in CHECKPOINTS.items():
        path = models / name
        ours = best_seconds(partial(nanscope.scan_files, path))
        theirs = best_seconds(partial(peer, path))
        command = whole_process(nanscope_command("scan", path), repeats=5)
        script = whole_process([sys.executable, "-c", imports + PEER_SCRIPT, path], repeats=5)
        rows += [
            (
                name,
                "scan_files",
                f"{ours:.3f} s",
                f"{theirs:.3f} s",
                f"{theirs / ours:.1f}× as fast",
                "≥ 2×",
            ),
            (
                name,
                "whole process",
                f"{command.seconds:.2f} s",
                f"{script.seconds:.2f} s",
                f"{script.seconds / command.seconds:.1f}× as fast",
                "≥ 1×",
            ),
            (
                name,
                "private memory",
                f"{command.megabytes:.0f} MB",
                f"{script.megabytes:.0f} MB",
                f"{command.megabytes / script.megabytes:.2f}× as much",
                "≤ 150 MB",
            ),
        ]
    print_table(("file", "measure", "nanscope", "peer", "ratio", "target"), rows)


def compare_sizes(small: Path, gigabytes: float) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.safetensors")
        write_large(large, gigabytes)
        for path, exit_code in ((small, 0), (large, 1)):
            size = path.stat().st_size / 1e9
            cost = whole_process(nanscope_command("scan", path), repeats=1, exit_code=exit_code)
            seconds = best_seconds(partial(nanscope.scan_files, path), repeats=3)
            rows.append(
                (
                    path.name,
                    f"{size:.2f}",
                    f"{seconds:.2f}",
                    f"{seconds / size:.3f}",
                    f"{cost.megabytes:.0f}",
                )
            )
    header = ("file", "GB", "scan_files (s)", "s per GB (target: equal)", "MB (target: equal)")
    print_table(header, rows)


def write_gguf(path: Path, kind: gguf.GGMLQuantizationType) -> None:
    """1 GB of 4-bit matrices of 4,096 × 4,096, with random codes and small scales."""
    random = np.random.default_rng(0)
    length, width = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (4096 * 4096 // length, width), np.uint8)
    scales = 2 if kind.name == "Q4_K" else 1
    blocks.view(np.float16)[:, :scales] = random.uniform(0, 0.01, (len(blocks), scales))
    writer = gguf.GGUFWriter(path, "llama")
    for n in range(round(1e9 / blocks.nbytes)):
        writer.add_tensor(f"blk.{n}.weight", blocks.reshape(4096, -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def compare_with_gguf() -> None:
    rows = []
    for kind in (gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q4_K):
        with tempfile.TemporaryDirectory() as folder:
            write_gguf(path := Path(folder, "model.gguf"), kind)
            ours = whole_process(nanscope_command("scan", path), repeats=3)
            theirs = whole_process([sys.executable, "-c", GGUF_SCRIPT, path], repeats=1)
        times = (f"{cost.seconds:.2f} s" for cost in (ours, theirs))
        rows.append(
            (kind.name, *times, f"{theirs.seconds / ours.seconds:.1f}×", f"{ours.megabytes:.0f} MB")
        )
    print_table(
        ("1 GB of", "nanscope", "gguf", "as fast (target: ≥ 5×)", "memory (target: < 150 MB)"), rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", type=Path, nargs="?", help="the folder of real models")
    parser.add_argument("--gigabytes", type=float, default=5, help="size of the large checkpoint")
    parser.add_argument("--gguf", action="store_true", help="measure GGUF, which needs no models")
    arguments = parser.parse_args()
    if not (arguments.models or arguments.gguf):
        parser.error("name the folder of real models, or pass --gguf")
    if arguments.models:
        compare_with_peer(arguments.models)
        compare_sizes(arguments.models / "gpt2.safetensors", arguments.gigabytes)
    if arguments.gguf:
        compare_with_gguf()


if __name__ == "__main__":
    main()
