"""`nanscope diff` on MiniLM and on a checkpoint. Usage: python benchmarks/diff.py MODELS"""

import json
import subprocess
import sys
from pathlib import Path

from measure import nanscope_command, plain_run_command, print_table, process_cost

_LOAD_BOTH = (
    "import sys, numpy\n"
    "from safetensors.numpy import load_file\n"
    "a, b = map(load_file, sys.argv[1:])\n"
    "[numpy.linalg.norm(b[name] - a[name]) / numpy.linalg.norm(a[name]) for name in a]"
)


def main(models: Path) -> None:
    inputs, checkpoint = models / "minilm_2x64.npz", models / "gpt2.safetensors"
    plain = "one plain run", process_cost(plain_run_command(models / "minilm.onnx", inputs))
    loading = [sys.executable, "-c", _LOAD_BOTH, checkpoint, checkpoint]
    cases = [
        (models / "minilm.onnx", models / f"minilm{suffix}.onnx", ("--inputs", inputs), plain)
        for suffix in ("", "_fp16", "_q8")
    ]
    cases.append((checkpoint, checkpoint, (), ("numpy", process_cost(loading, repeats=1))))
    rows = []
    for a, b, flags, (peer_name, peer) in cases:
        command = nanscope_command("diff", a, b, *flags, "--json")
        report = json.loads(subprocess.run(command, capture_output=True).stdout)
        cost = process_cost(command, repeats=1)
        rows.append(
            (
                f"{a.name} against {b.name}",
                report["verdict"],
                report["suspects"][0]["name"] if report["verdict"] == "differs" else "",
                peer_name,
                f"{cost.seconds:.1f} s ({cost.seconds / peer.seconds:.1f}×)",
                f"{cost.megabytes:.0f} MB ({cost.megabytes / peer.megabytes:.2f}×)",
            )
        )
    print_table(("diff", "verdict", "first suspect", "peer", "time", "private memory"), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
