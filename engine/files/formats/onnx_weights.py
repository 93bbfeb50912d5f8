"""The weights of an ONNX model: initializers and constants, in subgraphs and functions too."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnx import AttributeProto, SparseTensorProto, TensorProto, helper

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ...onnx.file import OnnxFile, own_location, read_onnx
from ...onnx.protos import axis_names
from ...onnx.weights import StoredWeight, floats_of, model_weights
from ...tensors.dtypes import dtype_name
from ..failures import NoWeightsError
from ..identifying import refuse_lfs_pointer
from ..options import ReadOptions
from ..storage import Computed, Extent, Sparse, Storage, is_packed
from ..tensor import Contents, NamedTensor, Problem, named_apart


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    file = read_onnx(version, policy)
    axes = axis_names(file.proto.graph)
    contents = contents_of(path, file, model_weights(file.proto))
    if not contents.tensors and not contents.problems:
        raise NoWeightsError(f"{path} is a model with no weights")
    tensors = (
        replace(tensor, axis_names=axes[tensor.name])
        if any(names := axes.get(tensor.name, ())) and len(names) == len(tensor.shape)
        else tensor
        for tensor in contents.tensors
    )
    return replace(contents, tensors=tuple(tensors))


def contents_of(path: Path, file: OnnxFile, named: Iterable[tuple[str, StoredWeight]]) -> Contents:
    tensors = []
    problems: dict[str, Problem] = {}
    companions: dict[str, FileVersion] = {}
    for name, weight in named:
        location = external_location(path, weight)
        try:
            if location and isinstance(weight, TensorProto) and location not in companions:
                companions[location] = file.extent(weight)[0]
                refuse_lfs_pointer(companions[location].path)
            tensors.append(named_tensor(path, file, name, weight))
        except FileError as error:
            # A missing data file gets one line, not one for each tensor in it.
            problems.setdefault(location or name, Problem(path, str(error)))
    return Contents(
        named_apart(tensors), tuple(problems.values()), companions=tuple(companions.values())
    )


def external_location(path: Path, weight: StoredWeight) -> str | None:
    """The other file that holds this weight, as the model spells it."""
    if not isinstance(weight, TensorProto) or weight.data_location != TensorProto.EXTERNAL:
        return None
    location = str({entry.key: entry.value for entry in weight.external_data}.get("location", ""))
    return None if location == own_location(path) else location


def named_tensor(path: Path, file: OnnxFile, name: str, weight: StoredWeight) -> NamedTensor:
    if not isinstance(name, str):  # protobuf hands over bytes that are not UTF-8 as they are
        raise FileError(f"{path} is damaged: the name {name!r} is not text")
    if isinstance(weight, AttributeProto):
        values = floats_of(weight)
        return NamedTensor(path, name, "float32", values.shape, Computed(lambda: values))
    shape = tuple(weight.dims)
    if isinstance(weight, SparseTensorProto):
        sparse = _sparse(path, file, name, weight)
        return NamedTensor(path, name, dtype_name(sparse.values.dtype), shape, sparse)
    if weight.data_type not in helper.get_all_tensor_dtypes():
        raise FileError(
            f"{path}: {name!r} has the unknown data type {weight.data_type}: "
            "it is damaged, or needs a newer onnx"
        )
    dtype = helper.tensor_dtype_to_np_dtype(weight.data_type)
    storage: Storage = Computed(partial(file.read, weight))
    if dtype.hasobject:
        if len(weight.string_data) != math.prod(shape):
            raise FileError(f"{path} is damaged: {name!r} claims to be text, but does not hold it")
        return NamedTensor(path, name, "string", shape, storage)
    tensor = NamedTensor(path, name, dtype_name(dtype), shape, storage)
    if weight.data_location != TensorProto.EXTERNAL or is_packed(tensor.dtype) or not tensor.size:
        return tensor
    holder, offset, length = file.extent(weight)
    if length != tensor.nbytes:
        raise FileError(
            f"{path} is damaged: it gives {name!r} a size of {length:,} bytes, "
            f"but {tensor.dtype} {list(shape)} needs {tensor.nbytes:,}"
        )
    return replace(tensor, storage=Extent(file=holder, offset=offset, carrier=dtype))


def _sparse(path: Path, file: OnnxFile, name: str, sparse: SparseTensorProto) -> Sparse:
    values, indices = file.read(sparse.values), file.read(sparse.indices)
    try:
        return Sparse.of(values, indices.T, tuple(sparse.dims))
    except (ValueError, TypeError) as error:
        raise FileError(f"{path}: the indices of sparse {name!r} are damaged") from error
