"""Writing a repaired copy of an ONNX model. External weights go to one new file beside it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from onnx import AttributeProto, SparseTensorProto, TensorProto

from ..access import AccessPolicy
from ..onnx.external_data import append_tensor, data_path
from ..onnx.file import OnnxFile, open_onnx
from ..onnx.weights import floats_of, model_weights
from ..writing import atomic_write
from .formats.onnx_weights import external_location, named_tensor
from .replacer import Replacer
from .storage import Extent


def repair_onnx(
    source: Path,
    target: Path,
    replacer: Replacer,
    policy: AccessPolicy,
    *,
    force: bool,
    sources: Sequence[Path],
) -> tuple[Path, ...]:
    """Returns the files written besides `target`."""
    file = open_onnx(source, policy)
    beside = data_path(target)
    data: IO[bytes] | None = None
    # The stack unwinds in reverse, so the model appears only after its data.
    with ExitStack() as stack:
        scratch = stack.enter_context(atomic_write(target, force=force, sources=sources))
        for name, weight in model_weights(file.proto):
            if isinstance(weight, AttributeProto):
                _repair_floats(name, weight, replacer)
                continue
            is_sparse = isinstance(weight, SparseTensorProto)
            for part in (weight.values, weight.indices) if is_sparse else (weight,):
                if external_location(source, part) is None:
                    _repair_inline(source, file, name, part, replacer)
                    continue
                if data is None:
                    writer = atomic_write(beside, force=force, sources=sources)
                    data = stack.enter_context(stack.enter_context(writer).open("wb"))
                tensor = named_tensor(source, file, name, part)
                if isinstance(tensor.storage, Extent):
                    append_tensor(data, beside.name, part, replacer.chunks(tensor, tensor.storage))
                else:  # empty, or packed and so without NaN
                    append_tensor(data, beside.name, part, [file.inline(part).raw_data])
        scratch.write_bytes(file.proto.SerializeToString())
    return () if data is None else (beside,)


def _repair_floats(name: str, attribute: AttributeProto, replacer: Replacer) -> None:
    repaired = replacer.repair(name, floats_of(attribute))
    if repaired is not None and attribute.floats:
        attribute.floats[:] = repaired.tolist()
    elif repaired is not None:
        attribute.f = float(repaired)


def _repair_inline(
    path: Path, file: OnnxFile, name: str, proto: TensorProto, replacer: Replacer
) -> None:
    tensor = named_tensor(path, file, name, proto)
    repaired = replacer.repair(name, tensor.read()) if tensor.is_numeric else None
    if proto.data_location == TensorProto.EXTERNAL:
        proto.CopyFrom(file.inline(proto))
    if repaired is not None:
        for field in ("float_data", "double_data", "int32_data"):
            proto.ClearField(field)
        proto.raw_data = repaired.tobytes()
