"""An ONNX file whose weights stay on disk until they are read."""

from __future__ import annotations

import math
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, SparseTensorProto, TensorProto, helper
from onnx.numpy_helper import to_array

from ..access import ANY_FILE, LFS_POINTER, AccessPolicy, PathLike
from ..errors import FileError
from ..file_versions import FileVersion
from ..foreign import foreign_format
from .weights import stored_tensors
from .wire import FileBytes, without_weights

_KNOWN_TYPES = frozenset(helper.get_all_tensor_dtypes())
_PACKED_TYPES = frozenset(
    number
    for name, number in TensorProto.DataType.items()
    if name.startswith(("INT2", "UINT2", "INT4", "UINT4", "FLOAT4", "FLOAT6"))
)


class OnnxFile:
    """A model's structure, and the way to its tensors. `path` is None for one held in memory."""

    def __init__(
        self, proto: ModelProto, version: FileVersion | None = None, policy: AccessPolicy = ANY_FILE
    ) -> None:
        self.proto = proto
        self.version = version
        self.path = path = None if version is None else version.path
        self.label = "the model" if path is None else str(path)
        self.edited = False  # whether `proto` differs from what is on disk
        self._policy = policy
        self._files: dict[str, FileVersion] = {}  # by location, once the policy has allowed them
        if version is not None:
            self._files[own_location(version.path)] = version
        if not (proto.HasField("graph") and proto.ir_version):
            raise FileError(f"{self.label} is not an ONNX model: it has no graph or no version")
        if proto.ir_version >= 3 and not proto.opset_import:
            raise FileError(f"{self.label} is truncated or damaged: it names no opset")

    @property
    def data_files(self) -> list[FileVersion]:
        """The files of external data that have been looked up so far."""
        return [version for version in self._files.values() if version != self.version]

    def with_proto(self, proto: ModelProto) -> OnnxFile:
        other = OnnxFile(proto, self.version, self._policy)
        other._files = self._files
        other.edited = True
        return other

    def read(self, tensor: TensorProto | SparseTensorProto) -> NDArray[Any]:
        """The tensor's values. Large ones may be read-only and unaligned."""
        name = tensor.name if isinstance(tensor, TensorProto) else tensor.values.name
        if isinstance(tensor, TensorProto) and tensor.data_type not in _KNOWN_TYPES:
            raise FileError(
                f"{self.label}: tensor {name!r} has the unknown data type {tensor.data_type}: "
                "it is damaged, or needs a newer onnx"
            )
        try:
            if isinstance(tensor, SparseTensorProto):
                return self._densify(tensor)
            if any(size < 0 for size in tensor.dims):
                raise ValueError(f"its shape is {list(tensor.dims)}")
            if tensor.data_location != TensorProto.EXTERNAL or tensor.data_type in _PACKED_TYPES:
                return to_array(self.inline(tensor))
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            return np.frombuffer(self._bytes(tensor), dtype).reshape(tuple(tensor.dims))
        except (ValueError, TypeError, KeyError, IndexError, OverflowError, MemoryError) as error:
            raise FileError(f"{self.label}: tensor {name!r} is damaged: {error}") from error

    def inline(self, tensor: TensorProto) -> TensorProto:
        """The tensor with its data inside it."""
        if tensor.data_location != TensorProto.EXTERNAL:
            return tensor
        whole = TensorProto()
        whole.CopyFrom(tensor)
        whole.raw_data = bytes(self._bytes(tensor))
        whole.ClearField("external_data")
        whole.ClearField("data_location")
        return whole

    def whole(self) -> ModelProto:
        """A copy of the model with every weight inside it."""
        model = ModelProto()
        model.CopyFrom(self.proto)
        self.inline_all(model)
        return model

    def inline_all(self, part: ModelProto | GraphProto) -> None:
        """Put every weight of a copy of the model, or of one of its graphs, inside that copy."""
        for tensor in stored_tensors(part):
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.CopyFrom(self.inline(tensor))

    def extent(self, tensor: TensorProto) -> tuple[FileVersion, int, int]:
        """The file, offset and length of a tensor that was left on disk."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        about = f"{self.label}: tensor {tensor.name!r}"
        if self.path is None:
            raise FileError(f"{about} is stored in {location!r}: pass the model's path instead")
        if location not in self._files:
            path = self._policy.follow(self.path, str(location))
            if not path.is_file():
                raise FileError(f"{about} is stored in {path}, which is missing")
            self._files[location] = FileVersion.of(path)
        holder = self._files[location]
        path, size = holder.path, holder.size
        try:
            offset = int(entries.get("offset") or 0)
            length = int(entries.get("length") or _byte_size(tensor) or size - offset)
        except (ValueError, KeyError) as error:
            raise FileError(f"{about} has a damaged offset, length or type") from error
        if not 0 <= offset <= offset + length <= size:
            raise FileError(
                f"{about} needs bytes {offset:,} to {offset + length:,} of {path}, "
                f"which has {size:,}: that file is truncated, or a git-lfs pointer"
            )
        return holder, offset, length

    def _bytes(self, tensor: TensorProto) -> memoryview:
        if 0 in tensor.dims:
            return memoryview(b"")
        holder, offset, length = self.extent(tensor)
        with _reading(holder.path):
            return holder.read(offset, length)

    def _densify(self, sparse: SparseTensorProto) -> NDArray[Any]:
        values = self.read(sparse.values)
        dense = np.full(tuple(sparse.dims), "" if values.dtype == object else 0, values.dtype)
        if not values.size:  # it may then have no indices at all
            return dense
        indices = self.read(sparse.indices)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense


def open_onnx(path: PathLike, policy: AccessPolicy = ANY_FILE) -> OnnxFile:
    """Read a model's structure. Its large tensors become references into the file itself."""
    path = policy.check(path)
    with _reading(path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise FileError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}")
        return read_onnx(FileVersion.of(path), policy)


def read_onnx(version: FileVersion, policy: AccessPolicy) -> OnnxFile:
    """`open_onnx`, for a file that the policy has allowed."""
    path = version.path
    try:
        with version.open() as file:
            _refuse_others(path, file.read(len(LFS_POINTER)))
            structure = without_weights(FileBytes(file, version.size), own_location(path))
        proto = ModelProto.FromString(structure)
    except EOFError as error:
        raise FileError(f"{path} is truncated, or is not an ONNX model") from error
    except RecursionError as error:
        raise FileError(f"{path} cannot be read: {error}") from error
    except (ValueError, DecodeError) as error:
        raise FileError(f"{path} is not an ONNX model, or is damaged: {error}") from error
    return OnnxFile(proto, version, policy)


def _refuse_others(path: Path, head: bytes) -> None:
    if not head:
        raise FileError(f"{path} is empty")
    if head == LFS_POINTER:
        raise FileError(f"{path} is a git-lfs pointer, not a model: run `git lfs pull`")
    if description := foreign_format(head):
        raise FileError(f"{path} is {description}")


def own_location(path: Path) -> str:
    """How a tensor that was left in the model's own file names it. Protobuf takes only UTF-8."""
    return path.name.encode(errors="backslashreplace").decode()


def _byte_size(tensor: TensorProto) -> int | None:
    if tensor.data_type in _PACKED_TYPES:
        return None
    return math.prod(tensor.dims) * int(helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FileError(f"{path} does not exist") from error
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
