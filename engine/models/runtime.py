"""Running an onnxruntime session on values of any ONNX type."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ..errors import ModelError, NanscopeError
from ..onnx.weights import packed_bytes
from ..tensors.values import Value
from .providers import CPU, failure, make_session, runtime

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtValue

# Types that numpy lacks. `InferenceSession.run` refuses them, or hands back their bare bits.
_NARROW = re.compile(r"\((bfloat16|float[468]e\w+|u?int[24])\)")
_ELEMENT = re.compile(r"tensor\((\w+)\)")


def run_session(session: InferenceSession, feeds: Mapping[str, Value]) -> list[Value]:
    """Every output of one run, in order. A `ModelError` has onnxruntime's error as its cause."""
    outputs = [output.type for output in session.get_outputs()]
    try:
        if not any(_NARROW.search(kind) for kind in outputs):
            plain = {name: _plain_feed(value) for name, value in feeds.items()}
            return [_dense(result) for result in session.run(None, plain)]
        kinds = {declared.name: declared.type for declared in session.get_inputs()}
        wrapped = {
            name: _wrap(value, kinds.get(name, ""))
            for name, value in feeds.items()
            if value is not None
        }
        results = session.run_with_ort_values(None, wrapped)
        return [_unwrap(result, kind) for result, kind in zip(results, outputs, strict=True)]
    except (NanscopeError, MemoryError):
        raise
    except Exception as error:  # its exceptions share no narrower base
        on_cuda = bool(re.search("cuda|tensorrt", " ".join(session.get_providers()), re.IGNORECASE))
        raise failure("failed", error, on_cuda=on_cuda) from error


def _dense(result: Any) -> Any:
    """A sparse initializer that is an output comes back as onnxruntime's own object."""
    if isinstance(result, list) or not hasattr(result, "dense_shape"):
        return result
    values = np.array(result.values())
    dense = np.full(result.dense_shape(), "" if values.dtype == object else 0, values.dtype)
    if values.size:
        dense.reshape(-1)[result.get_coo_data().indices()] = values
    return dense


def _plain_feed(value: Value) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _wrap_tensor(value) if _is_narrow(value) else _native(value)
    if isinstance(value, list):
        return _wrap(value, "") if any(map(_is_narrow, value)) else [_plain_feed(v) for v in value]
    return value


def _is_narrow(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.type.__module__ != "numpy"


def _native(value: NDArray[Any] | np.generic) -> NDArray[Any]:
    """onnxruntime reads big-endian arrays as garbage, and byte strings as their repr."""
    array = np.asarray(value)
    if array.dtype.kind in "OSUT":
        texts = [item.decode() if isinstance(item, bytes) else item for item in array.flat]
        return np.array(texts, object).reshape(array.shape)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _wrap(value: Value, kind: str) -> OrtValue:
    if isinstance(value, dict):
        raise ModelError("onnxruntime cannot take a map in a run that returns types numpy lacks")
    if not isinstance(value, list):
        return _wrap_tensor(np.asarray(value))
    if not value:
        empty = helper.make_node("SequenceEmpty", [], ["y"], dtype=_element_type(kind))
        return _helper_session(empty, []).run_with_ort_values(None, {})[0]
    items = {f"x{index}": _wrap_tensor(item) for index, item in enumerate(value)}
    inputs = [helper.make_tensor_value_info(n, v.element_type(), None) for n, v in items.items()]
    construct = helper.make_node("SequenceConstruct", list(items), ["y"])
    return _helper_session(construct, inputs).run_with_ort_values(None, items)[0]


def _wrap_tensor(value: NDArray[Any] | np.generic) -> OrtValue:
    values = runtime().OrtValue
    if not _is_narrow(value):
        array = _native(value)
        if array.dtype != object:
            return values.ortvalue_from_numpy(array)
        text = helper.make_node("Constant", [], ["y"], value=numpy_helper.from_array(array))
        return _helper_session(text, []).run_with_ort_values(None, {})[0]
    tensor = numpy_helper.from_array(np.asarray(value))  # packs the 2- and 4-bit types
    wrapped = values.ortvalue_from_shape_and_type(list(value.shape), tensor.data_type)
    packed = tensor.raw_data
    if len(packed) != _byte_size(wrapped):
        raise ModelError(f"onnxruntime does not store {value.dtype} as ONNX does")
    if packed:
        ctypes.memmove(wrapped.data_ptr(), packed, len(packed))
    return wrapped


def _unwrap(value: OrtValue, kind: str) -> Value:
    if not value.has_value():
        return None
    if value.is_sparse_tensor():
        return np.asarray(_dense(value.as_sparse_tensor()))
    if value.is_tensor():
        return _unwrap_tensor(value, kind)
    if not value.is_tensor_sequence():
        raise ModelError("onnxruntime cannot return a map beside types that numpy lacks")
    sequence = helper.make_tensor_sequence_value_info("x", _element_type(kind), None)
    position = helper.make_tensor_value_info("i", TensorProto.INT64, [])
    length = _helper_session(helper.make_node("SequenceLength", ["x"], ["y"]), [sequence])
    at = _helper_session(helper.make_node("SequenceAt", ["x", "i"], ["y"]), [sequence, position])
    positions = map(_wrap_tensor, np.arange(length.run(None, {"x": value})[0], dtype=np.int64))
    items = (at.run_with_ort_values(None, {"x": value, "i": i})[0] for i in positions)
    return [_unwrap_tensor(item, kind) for item in items]


def _unwrap_tensor(value: OrtValue, kind: str) -> NDArray[Any]:
    if not _NARROW.search(kind):
        return np.array(value.numpy())
    size = _byte_size(value)
    packed = ctypes.string_at(value.data_ptr(), size) if size else b""
    tensor = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=packed)
    return np.array(numpy_helper.to_array(tensor))


def _byte_size(value: OrtValue) -> int:
    if hasattr(value, "tensor_size_in_bytes"):
        return int(value.tensor_size_in_bytes())
    # An older onnxruntime does not say, and packs values as ONNX does.
    return packed_bytes(value.element_type(), value.shape())


def _element_type(kind: str) -> int:
    """ONNX's number for the elements of a type that onnxruntime spells 'seq(tensor(float))'."""
    return int(TensorProto.DataType.Value(_ELEMENT.findall(kind)[0].upper()))


def _helper_session(node: NodeProto, inputs: Sequence[ValueInfoProto]) -> InferenceSession:
    """Python has no other way to put strings or a sequence into an OrtValue, or to open one."""
    graph = helper.make_graph([node], "helper", inputs, [ValueInfoProto(name="y")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return make_session(model.SerializeToString(), CPU, optimise=False)
