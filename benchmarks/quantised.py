"""The cost of `nanscope diff` on today's models, and whether its suspects' effects are true.

Usage: python benchmarks/quantised.py MODELS   (the folder that modern_models.py fills)
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import cpu_seconds, nanscope_command, plain_run_command, print_table

import nanscope as ns


def optimised_copy(model: Path, target: Path) -> Path:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{target.name}.data"
    )
    onnxruntime.InferenceSession(model, options)
    return target


def costs(models: Path, scratch: Path) -> None:
    resnet, photo = models / "resnet50.onnx", models / "photos" / "0.npz"
    rows = []
    for a, b, inputs, target in (
        (resnet, optimised_copy(resnet, scratch / "optimised.onnx"), photo, 8),
        (resnet, models / "resnet50_qdq.onnx", photo, 12),
        (models / "smol.onnx", models / "smol_q4.onnx", models / "smol_prompt.npz", 12),
    ):
        plain = cpu_seconds(plain_run_command(a, inputs))
        ours = cpu_seconds(nanscope_command("diff", a, b, "--inputs", inputs), repeats=2)
        rows.append((f"{a.name} against {b.name}", f"{ours:.1f} s", f"{ours / plain:.1f}×", target))
    print_table(("diff", "CPU time", "plain runs", "target"), rows)


def effects(models: Path, scratch: Path) -> None:
    """Each of the worst suspects, against onnxruntime's quantiser on that layer alone."""
    import onnxruntime
    from onnxruntime import quantization

    class Photos(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.left = (dict(np.load(file)) for file in sorted((models / "photos").iterdir()))

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.left, None)

    resnet, photo = models / "resnet50.onnx", Photos().get_next()
    (exact,) = onnxruntime.InferenceSession(resnet).run(None, photo)
    rows = []
    report = ns.diff(resnet, models / "resnet50_qdq.onnx", photo)
    for suspect in json.loads(report.to_json())["suspects"][:3]:
        quantization.quantize_static(
            resnet,
            alone := scratch / "alone.onnx",
            Photos(),
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=suspect["nodes"],
        )
        (result,) = onnxruntime.InferenceSession(alone).run(None, photo)
        truth, said = (
            np.linalg.norm(result - exact) / np.linalg.norm(exact),
            suspect["output_error"],
        )
        rows.append((suspect["name"], f"{said:.3f}", f"{truth:.3f}", f"{said / truth:.2f}"))
    print_table(("suspect", "its effect", "quantised alone", "ratio (target: 0.5 to 2)"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        costs(Path(sys.argv[1]), Path(folder))
        effects(Path(sys.argv[1]), Path(folder))
