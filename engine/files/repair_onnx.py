"""Writing a repaired copy of an ONNX model. External weights go to one new file beside it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from onnx import AttributeProto, SparseTensorProto, TensorProto

from nanscope.engine.access import AccessPolicy
from nanscope.engine.files.formats.onnx_weights import (
    external_location,
    floats_of,
    named_tensor,
    weights,
)
from nanscope.engine.files.mender import Mender
from nanscope.engine.files.onnx_file import OnnxFile, open_onnx
from nanscope.engine.files.storage import Extent
from nanscope.engine.writing import atomic_write

_ALIGNMENT = 4096  # so that runtimes can map each weight


def repair_onnx(
    source: Path,
    target: Path,
    mender: Mender,
    policy: AccessPolicy,
    *,
    force: bool,
    sources: Sequence[Path],
) -> tuple[Path, ...]:
    """Returns the files written besides `target`."""
    file = open_onnx(source, policy)
    data_path = target.with_name(f"{target.name}.data")
    data: IO[bytes] | None = None
    # The stack unwinds in reverse, so the model appears only after its data.
    with ExitStack() as stack:
        scratch = stack.enter_context(atomic_write(target, force=force, sources=sources))
        for name, weight in weights(file.proto):
            if isinstance(weight, AttributeProto):
                _mend_floats(name, weight, mender)
                continue
            is_sparse = isinstance(weight, SparseTensorProto)
            for part in (weight.values, weight.indices) if is_sparse else (weight,):
                if external_location(source, part) is None:
                    _mend_inline(source, file, name, part, mender)
                    continue
                if data is None:
                    writer = atomic_write(data_path, force=force, sources=sources)
                    data = stack.enter_context(stack.enter_context(writer).open("wb"))
                _mend_external(source, file, name, part, mender, data, data_path.name)
        scratch.write_bytes(file.proto.SerializeToString())
    return () if data is None else (data_path,)


def _mend_floats(name: str, attribute: AttributeProto, mender: Mender) -> None:
    mended = mender.mend(name, floats_of(attribute))
    if mended is not None and attribute.floats:
        attribute.floats[:] = mended.tolist()
    elif mended is not None:
        attribute.f = float(mended)


def _mend_inline(path: Path, file: OnnxFile, name: str, proto: TensorProto, mender: Mender) -> None:
    tensor = named_tensor(path, file, name, proto)
    mended = mender.mend(name, tensor.read()) if tensor.is_numeric else None
    if proto.data_location == TensorProto.EXTERNAL:
        proto.CopyFrom(file.inline(proto))
    if mended is not None:
        for field in ("float_data", "double_data", "int32_data"):
            proto.ClearField(field)
        proto.raw_data = mended.tobytes()


def _mend_external(
    path: Path,
    file: OnnxFile,
    name: str,
    proto: TensorProto,
    mender: Mender,
    data: IO[bytes],
    location: str,
) -> None:
    data.write(bytes(-data.tell() % _ALIGNMENT))
    offset = data.tell()
    tensor = named_tensor(path, file, name, proto)
    if isinstance(tensor.storage, Extent):
        mender.copy(tensor, tensor.storage, data)
    else:  # empty, or packed and so without NaN
        data.write(file.inline(proto).raw_data)
    del proto.external_data[:]
    for key, value in (
        ("location", location),
        ("offset", offset),
        ("length", data.tell() - offset),
    ):
        proto.external_data.add(key=key, value=str(value))
