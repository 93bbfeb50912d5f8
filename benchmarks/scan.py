"""Scanning checkpoints, against a script that uses safetensors and np.isfinite.

    python benchmarks/scan.py MODELS [--gigabytes 5]

The large checkpoint is written to the temporary folder (TMPDIR), and removed afterwards.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", type=Path, help="the folder of real models")
    parser.add_argument("--gigabytes", type=float, default=5, help="size of the large checkpoint")
    arguments = parser.parse_args()
    compare_with_peer(arguments.models)
    compare_sizes(arguments.models / "gpt2.safetensors", arguments.gigabytes)


if __name__ == "__main__":
    main()
