"""One ONNX TensorProto, as in the .pb files of a model's test data."""

from __future__ import annotations

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import IR_VERSION, GraphProto, ModelProto, OperatorSetIdProto, TensorProto

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ...onnx.file import OnnxFile
from ..options import ReadOptions
from ..tensor import Contents
from .onnx_weights import contents_of

_PROTOBUF_LIMIT = 1 << 31


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    mistake = FileError(f"{path} is truncated, or is not an ONNX tensor")
    if version.size >= _PROTOBUF_LIMIT:
        raise mistake
    try:
        tensor = TensorProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise mistake from error
    # Protobuf takes nearly any message for any other, setting aside the fields that do not fit.
    if not tensor.data_type or len(UnknownFieldSet(tensor)) or tensor.HasField("segment"):
        raise mistake
    holder = ModelProto(
        ir_version=IR_VERSION, graph=GraphProto(), opset_import=[OperatorSetIdProto()]
    )
    return contents_of(
        path, OnnxFile(holder, version, policy), [(tensor.name or path.stem, tensor)]
    )
