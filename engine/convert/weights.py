"""Weights in another precision. Those on disk stay there, and are converted as they are read."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, SparseTensorProto, TensorProto, helper, numpy_helper

from ..onnx.file import OnnxFile
from ..tensors.detection import survey
from ..tensors.dtypes import float_format

# The entry of `external_data` that names the type which the file really holds.
_STORED_AS = "nanscope.stored_as"
_MAX_REMEMBERED_BYTES = 1 << 29


class ConvertingFile(OnnxFile):
    """A model's file, for protos in which `retyped` has changed the types of weights."""

    def __init__(self, source: OnnxFile) -> None:
        super().__init__(source.proto, source.version)
        self._source = source
        self._remembered: dict[bytes, NDArray[Any]] = {}

    def with_proto(self, proto: ModelProto) -> OnnxFile:
        other = copy.copy(self)
        other.proto, other.edited = proto, True
        return other

    def retyped(self, tensor: TensorProto, element_type: int) -> TensorProto:
        """A copy of a float tensor in another float type."""
        result = copy.copy(tensor)
        if tensor.data_type == element_type:
            return result
        result.data_type = element_type
        if tensor.data_location == TensorProto.EXTERNAL:
            result.external_data.add(key=_STORED_AS, value=str(tensor.data_type))
            return result
        result.ClearField("float_data")
        result.ClearField("int32_data")
        result.raw_data = _raw(saturated(self.read(tensor), element_type))
        return result

    def fits(self, tensor: TensorProto, element_type: int) -> bool:
        """Whether a tensor's finite values lie within the range of a float type."""
        limit = float_format(helper.tensor_dtype_to_np_dtype(element_type)).max
        return survey(self.read(tensor))[1] <= limit

    def read(self, tensor: TensorProto | SparseTensorProto) -> NDArray[Any]:
        if isinstance(tensor, SparseTensorProto):
            return super().read(tensor)
        if (stored := _as_stored(tensor)) is None:
            return self._source.read(tensor)
        # A loop's body and a second attempt read the same weights again.
        key = tensor.SerializeToString()
        if key in self._remembered:
            return self._remembered[key]
        values = saturated(self.read(stored), tensor.data_type)
        values.flags.writeable = False
        if sum(a.nbytes for a in (values, *self._remembered.values())) <= _MAX_REMEMBERED_BYTES:
            self._remembered[key] = values
        return values

    def inline(self, tensor: TensorProto) -> TensorProto:
        if _as_stored(tensor) is None:
            return self._source.inline(tensor)
        whole = copy.copy(tensor)
        whole.ClearField("external_data")
        whole.ClearField("data_location")
        whole.raw_data = _raw(self.read(tensor))
        return whole


class UnroundedFile(ConvertingFile):
    """Leaves each weight as it is, whatever type the converted graph declares for it."""

    def retyped(self, tensor: TensorProto, element_type: int) -> TensorProto:
        return copy.copy(tensor)


def saturated(values: NDArray[Any], element_type: int) -> NDArray[Any]:
    """Round to a float type. A finite value past its range becomes its largest; Inf stays Inf."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    limit = float_format(dtype).max
    with np.errstate(all="ignore"):
        if survey(values)[1] > limit:
            wide = values.astype(np.float32)
            values = np.where(np.isinf(wide), wide, wide.clip(-limit, limit))
        return values.astype(dtype)


def _raw(values: NDArray[Any]) -> bytes:
    return bytes(numpy_helper.from_array(values).raw_data)


def _as_stored(tensor: TensorProto) -> TensorProto | None:
    """The tensor as it was before its latest `retyped`, if that left the work for later."""
    if not tensor.external_data or tensor.external_data[-1].key != _STORED_AS:
        return None
    stored = copy.copy(tensor)
    stored.data_type = int(stored.external_data.pop().value)
    return stored
