"""A small dense network in many guises, with its arithmetic in numpy beside it."""

import numpy as np
import onnx
from onnx import numpy_helper

from support.models import parse

WIDTH = 8
DENSE = """
dense ({t}[N, 8] x) => ({t}[N, 8] y) {{
    [first] h1 = MatMul(x, w1)
    [bias] h2 = Add(h1, b1)
    [relu] h3 = Relu(h2)
    [second] h4 = MatMul(h3, w2)
    [tanh] h5 = Tanh(h4)
    [third] y = MatMul(h5, w3)
}}
"""


def weights(**changed):
    generator = np.random.default_rng(0)
    drawn = {name: generator.normal(0, 0.4, (WIDTH, WIDTH)) for name in ("w1", "w2", "w3")}
    drawn["b1"] = generator.normal(0, 0.4, WIDTH)
    return {name: array.astype(np.float32) for name, array in (drawn | changed).items()}


def batch(seed=1, rows=16):
    return {"x": np.random.default_rng(seed).normal(size=(rows, WIDTH)).astype(np.float32)}


def forward(x, w):
    return np.tanh(np.maximum(x @ w["w1"] + w["b1"], 0) @ w["w2"]) @ w["w3"]


def relative(value, reference):
    return float(np.linalg.norm(value - reference) / np.linalg.norm(reference))


def with_weights(text, arrays, **options):
    model = parse(text, **options)
    tensors = (numpy_helper.from_array(np.asarray(x), name) for name, x in arrays.items())
    model.graph.initializer.extend(tensors)
    return model


def dense(arrays=None, dtype=np.float32):
    arrays = {name: array.astype(dtype) for name, array in (arrays or weights()).items()}
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return with_weights(DENSE.format(t=onnx.TensorProto.DataType.Name(element).lower()), arrays)


def damaged(*names, by=0.5):
    """The usual weights, with the first value of each named one moved."""
    arrays = weights()
    for name in names:
        arrays[name].flat[0] += by
    return arrays
