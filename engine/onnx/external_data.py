"""Writing weights to a file beside their model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from onnx import TensorProto

_ALIGNMENT = 4096  # so that runtimes can map each weight


def data_path(model: Path) -> Path:
    """Where the external data of a model that we write goes."""
    return model.with_name(f"{model.name}.data")


def append_tensor(
    file: IO[bytes], location: str, tensor: TensorProto, data: Iterable[bytes]
) -> None:
    """Write `data` at the end of the file called `location`, and make `tensor` point at it."""
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    file.writelines(data)
    point_at(tensor, location, offset, file.tell() - offset)


def point_at(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    """Make a tensor external. `location` is the first of its entries."""
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
