"""The image models that ship with onnx, given weights that make them worth running."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def with_he_weights(name: str, folder: Path) -> tuple[Path, Path]:
    """Writes one of onnx's light image models with seeded weights, and an input for it.

    They ship with constant weights, made by ConstantOfShape, and so are ill-conditioned.
    """
    model = onnx.load(LIGHT_MODELS / f"light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    scales = {node.input[1] for node in graph.node if node.op_type == "BatchNormalization"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, (output,) = stored[node.input[0]].tolist(), node.output
        if output in variances | scales:
            weight = rng.uniform(0.5, 1, shape)
        else:
            spread = math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
            weight = rng.normal(0, spread, shape)
        graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), output))
        graph.node.remove(node)
    model.ir_version = max(model.ir_version, 4)  # from which weights need not be inputs
    for value in [value for value in graph.input if value.name in stored]:
        graph.input.remove(value)
    (image,) = [value.name for value in graph.input]
    paths = folder / f"{name}.onnx", folder / f"{name}.npz"
    onnx.save(model, paths[0])
    np.savez(paths[1], **{image: rng.standard_normal((1, 3, 224, 224), np.float32)})
    return paths
