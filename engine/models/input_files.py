"""Reading a model's inputs from files, and from folders in ONNX's test data layout."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import MapProto, OptionalProto, SequenceProto, numpy_helper

from ..access import AccessPolicy
from ..errors import FileError, ShapeError
from ..files.reading import read_arrays
from ..tensors.values import Value
from .media import media_error
from .signature import Declared, Signature, ValueKind
from .validation import from_untyped

_DATA_SET = re.compile(r"test_data_set_(\d+)")
_DATA_FILE = re.compile(r"input_(\d+)\.pb")
_OUTPUT_FILE = re.compile(r"output_(\d+)\.pb")
_TEXT_TABLES = (".csv", ".tsv", ".txt")


def set_paths(path: Path, policy: AccessPolicy) -> list[Path]:
    """The input sets that `path` stands for: itself, or its test_data_set_N folders."""
    return [found for _, found in _numbered(policy.check(path), _DATA_SET)] or [path]


def is_data_set(path: Path, policy: AccessPolicy) -> bool:
    """Whether `path` is one set in ONNX's test data layout."""
    has_files = bool(_numbered(policy.check(path), _DATA_FILE))
    return has_files or (path.is_dir() and bool(_DATA_SET.fullmatch(path.name)))


def is_unnamed(names: Sequence[str], path: Path, signature: Signature) -> bool:
    """Whether a file's tensors are one array that nobody named."""
    known = {declared.name for declared in (*signature.inputs, *signature.overridable)}
    return len(names) == 1 and names[0] in {path.stem, "arr_0"} - known


def read_set(path: Path, signature: Signature, policy: AccessPolicy) -> dict[str, Value]:
    if is_data_set(path, policy):
        files = _numbered(path, _DATA_FILE)
        inputs = (*signature.inputs, *signature.overridable)
        return dict(_read_data_set(files, inputs, "input", policy))
    largest = max(signature.inputs, key=_likeness_to_media, default=None)
    arrays = _read_inputs(path, largest, policy)
    if not arrays:
        raise FileError(f"{path} holds no tensors")
    # A lone array that nobody named belongs to the model's only input.
    if is_unnamed(list(arrays), path, signature):
        if len(signature.inputs) != 1:
            raise ShapeError(
                f"its array has no name, and the model has {len(signature.inputs)} inputs: "
                f"say which it is with --feed NAME={path}"
            )
        arrays = {signature.inputs[0].name: arrays.popitem()[1]}
    return {name: _typed(signature.input(name), array, path) for name, array in arrays.items()}


def stored_outputs(path: Path, signature: Signature, policy: AccessPolicy) -> dict[str, Value]:
    """What the output_N.pb files of a test data folder hold; nothing for any other path."""
    files = _numbered(policy.check(path), _OUTPUT_FILE)
    try:
        return dict(_read_data_set(files, signature.outputs, "output", policy))
    except ShapeError as error:
        raise ShapeError(f"{path}: {error}") from error


def read_feed(path: Path, declared: Declared, policy: AccessPolicy) -> Value:
    if path.suffix == ".pb" and not _is_plain_tensor(declared):
        return _read_container(policy.check(path), declared)
    arrays = _read_inputs(path, declared, policy)
    if len(arrays) != 1 and declared.name not in arrays:
        raise FileError(f"{path} holds {len(arrays)} tensors, and none is {declared.name!r}")
    return _typed(declared, arrays.get(declared.name, next(iter(arrays.values()))), path)


def _read_inputs(
    path: Path, declared: Declared | None, policy: AccessPolicy
) -> dict[str, NDArray[Any]]:
    """A file's arrays. Advice for `scan` would mislead here, as no other command has --dtype."""
    policy.check(path)
    try:
        return read_arrays(path, policy=policy)
    except FileError as error:
        advice = re.sub(r"pass --dtype.*", "save it as an .npz with np.savez", str(error))
        raise media_error(path, declared) or FileError(advice) from error


def _likeness_to_media(declared: Declared) -> tuple[bool, int]:
    return "float" in (declared.dtype or ""), bool(declared.dims)


def _numbered(folder: Path, pattern: re.Pattern[str]) -> list[tuple[int, Path]]:
    try:
        entries = list(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise FileError(f"cannot read {folder}: {error.strerror or error}") from error
    return sorted((int(m[1]), entry) for entry in entries if (m := pattern.fullmatch(entry.name)))


def _read_data_set(
    files: list[tuple[int, Path]], places: Sequence[Declared], role: str, policy: AccessPolicy
) -> Iterator[tuple[str, Value]]:
    """A tensor goes to the place whose name it bears, and otherwise by its file's number."""
    by_name = {declared.name: declared for declared in places}
    taken = set()
    for number, path in files:
        if number >= len(places):
            raise ShapeError(f"{path.name} is one too many: the model has {len(places)} {role}s")
        declared = places[number]
        if _is_plain_tensor(declared):
            name, array = read_arrays(path, policy=policy).popitem()
            declared = declared if name == path.stem else by_name.get(name, declared)
            value: Value = array
        else:
            value = _read_container(policy.check(path), declared)
        if declared.name in taken:
            raise ShapeError(f"{path.name} gives {role} {declared.name!r} a second value")
        taken.add(declared.name)
        yield declared.name, value


def _is_plain_tensor(declared: Declared) -> bool:
    return declared.kind in (ValueKind.TENSOR, ValueKind.UNKNOWN) and not declared.optional


def _read_container(path: Path, declared: Declared) -> Value:
    try:
        data = path.read_bytes()
        value: Value
        if declared.optional:
            value = numpy_helper.to_optional(OptionalProto.FromString(data))
        elif declared.kind is ValueKind.MAP:
            value = numpy_helper.to_dict(MapProto.FromString(data))
        else:
            value = numpy_helper.to_list(SequenceProto.FromString(data))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    except (DecodeError, ValueError, TypeError, IndexError, KeyError) as error:
        raise FileError(f"{path} does not hold a {declared.type_text}: {error}") from error
    return value


def _typed(declared: Declared, array: NDArray[Any], path: Path) -> NDArray[Any]:
    """A text table has no dtype of its own, so it takes the input's."""
    return from_untyped(declared, array) if path.suffix.lower() in _TEXT_TABLES else array
