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


def assert_scanned_as(report, arrays):
    """The report has these arrays' shapes, counts and first places, by numpy's own predicates."""
    assert not report.errors
    assert sorted(tensor.name for tensor in report.tensors) == sorted(arrays)
    for tensor in report.tensors:
        x = np.asarray(arrays[tensor.name])
        assert tensor.shape == x.shape, tensor.name
        with np.errstate(invalid="ignore"):
            x = x if x.dtype.kind == "c" else x.astype(np.float64)
        assert tensor.counts.total_issues == np.count_nonzero(~np.isfinite(x)), tensor.name
        assert tensor.nan_count == np.count_nonzero(np.isnan(x)), tensor.name
        if x.dtype.kind != "c":
            assert tensor.neg_inf_count == np.count_nonzero(np.isneginf(x)), tensor.name
        first = [tuple(place) for place in np.argwhere(~np.isfinite(x))[:10].tolist()]
        assert [one.coordinates for one in tensor.locations] == first, tensor.name


def _add_vocabulary(writer):
    writer.add_token_list(["a", "bc"])
    writer.add_token_scores([0.5, 1.5])


def write_gguf(path, tensors, add_metadata=_add_vocabulary, **options):
    """Each tensor is an array, or the bytes of its blocks and their type."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama", **options)
    add_metadata(writer)
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def gguf_arrays(path):
    """What gguf's own reader and dequantiser make of a file."""
    import gguf

    with np.errstate(all="ignore"):
        return {
            t.name: gguf.dequantize(t.data, t.tensor_type)
            if t.data.dtype == "u1"
            else t.data.copy()
            for t in gguf.GGUFReader(path).tensors
        }
