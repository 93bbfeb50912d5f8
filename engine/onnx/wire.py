"""Walks an ONNX file's protobuf encoding, to parse it without copying its weights."""

from __future__ import annotations

from collections.abc import Iterator
from io import BufferedReader

from onnx import TensorProto

from .external_data import point_at

LARGE = 2048  # bytes; smaller messages are left as they are
MAX_DEPTH = 100  # protobuf's own limit on nested messages

_LONGEST_VARINT = 10
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_FLOAT_DATA, _RAW_DATA, _DOUBLE_DATA = 4, 9, 10

# For each message of onnx.proto, the numbers of the fields that can lead to a tensor.
_LEADS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
}


class FileBytes:
    """Slices of an open file. Unlike those of a map, they cannot fault if the file shrinks."""

    def __init__(self, file: BufferedReader, size: int) -> None:
        self._file = file
        self.size = size

    def __getitem__(self, part: slice) -> bytes:
        self._file.seek(part.start)
        return self._file.read(part.stop - part.start)


def without_weights(data: FileBytes, location: str) -> bytes:
    """The model in `data`, with each large tensor turned into a reference into `location`."""
    return _slim(data, 0, data.size, "model", location, 0)


def _slim(data: FileBytes, start: int, end: int, message: str, location: str, depth: int) -> bytes:
    if depth > MAX_DEPTH:
        raise RecursionError(f"its parts are nested more than {MAX_DEPTH} deep")
    if message == "tensor":
        return _slim_tensor(data, start, end, location)
    parts: list[bytes] = []
    for number, head, body, tail in _fields(data, start, end):
        inner = _LEADS[message].get(number)
        if inner is None or tail - body < LARGE:
            parts.append(data[head:tail])
        else:
            slim = _slim(data, body, tail, inner, location, depth + 1)
            parts += [_encode(number << 3 | _SIZED), _encode(len(slim)), slim]
    return b"".join(parts)


def _slim_tensor(data: FileBytes, start: int, end: int, location: str) -> bytes:
    # Packed float_data and double_data have the same bytes as raw_data.
    payloads = [
        field
        for field in _fields(data, start, end)
        if field[0] in (_FLOAT_DATA, _RAW_DATA, _DOUBLE_DATA)
    ]
    if len(payloads) != 1 or payloads[0][3] - payloads[0][2] < LARGE:
        return data[start:end]
    _, head, body, tail = payloads[0]
    tensor = TensorProto.FromString(b"".join([data[start:head], data[tail:end]]))
    if tensor.data_location != TensorProto.EXTERNAL:
        point_at(tensor, location, body, tail - body)
    return bytes(tensor.SerializeToString())


def _fields(data: FileBytes, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where its key starts, its value starts and it ends."""
    while position < end:
        key, body = _decode(data, position, end)
        encoding = key & 7
        if encoding == _VARINT:
            tail = _decode(data, body, end)[1]
        elif encoding == _SIZED:
            size, body = _decode(data, body, end)
            tail = body + size
        elif encoding in (_FIXED32, _FIXED64):
            tail = body + (4 if encoding == _FIXED32 else 8)
        else:
            raise ValueError("not a protobuf field")
        if key >> 3 == 0:
            raise ValueError("not a protobuf field")
        if tail > end:
            raise EOFError
        yield key >> 3, position, body, tail
        position = tail


def _decode(data: FileBytes, position: int, end: int) -> tuple[int, int]:
    value = 0
    encoded = data[position : min(position + _LONGEST_VARINT, end)]
    for count, byte in enumerate(encoded):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    if len(encoded) < _LONGEST_VARINT:
        raise EOFError
    raise ValueError("not a protobuf integer")


def _encode(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
