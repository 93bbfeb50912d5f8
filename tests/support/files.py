import json
import struct

import numpy as np
import onnx
from onnx import helper, numpy_helper

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 548105171\n"


def planted(shape, places, dtype=np.float32):
    """Ones, but for the value that `places` gives for some coordinates."""
    x = np.ones(shape, dtype)
    for coordinates, value in places.items():
        x[coordinates] = value
    return x


def write_safetensors(path, header, data=b""):
    """A safetensors file with exactly this header, however wrong."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def write_index(folder, weight_map):
    path = folder / "model.safetensors.index.json"
    path.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return path


def places(report):
    """Each bad tensor's name, and where its bad values are."""
    return {
        tensor.name: [location.coordinates for location in tensor.locations]
        for tensor in report.tensors
        if tensor.counts.has_issues
    }


def only_error(report):
    [error] = report.errors
    assert report.verdict != "clean"
    assert "\n" not in error.message
    return error.message


def model_with(**weights):
    """A model that hands out its weights."""
    initializers = [numpy_helper.from_array(x, name) for name, x in weights.items()]
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in initializers]
    graph = helper.make_graph([], "weights", [], outputs, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def save_external(path, location, **weights):
    model = model_with(**weights)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path
