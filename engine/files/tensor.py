"""What every reader yields: tensors with a name, whose values stay on disk until asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..errors import FileChangedError, FileError
from ..file_versions import FileVersion
from ..naming import numbered_apart
from ..tensors.dtypes import dtype_named
from .failures import NoWeightsError, reading
from .limits import MAX_RANK
from .storage import Shape, Storage, Stream, carrier_of


@dataclass(frozen=True, slots=True, eq=False)
class NamedTensor:
    file: Path
    name: str
    dtype: str
    shape: Shape
    storage: Storage = field(repr=False)
    axis_names: tuple[str | None, ...] = ()  # empty where the file names no axis

    def __post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise FileError(
                f"{self.file}: {self.name!r} has {len(self.shape):,} axes, "
                f"past the limit of {MAX_RANK}"
            )
        if any(type(length) is not int or length < 0 for length in self.shape):
            raise FileError(
                f"{self.file} is damaged: {self.name!r} has the shape {list(self.shape)}"
            )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_numeric(self) -> bool:
        return holds_numbers(self.dtype)

    @property
    def nbytes(self) -> int:
        if isinstance(self.storage, Stream):
            return self.size * self.storage.carrier.itemsize
        return self.size * (carrier_of(self.dtype).itemsize if self.is_numeric else 1)

    def read(self) -> NDArray[Any]:
        """The values, perhaps read-only; a `FileChangedError` if they are no longer on disk."""
        with reading(self.file):
            values = self.storage.read(self.shape)
        return self.typed(values) if isinstance(self.storage, Stream) else values

    def typed(self, carried: NDArray[Any]) -> NDArray[Any]:
        """Values as a stream carries them, viewed as this tensor's dtype."""
        if carried.dtype.kind != "u":
            return carried
        return carried.view(dtype_named(self.dtype).newbyteorder(carried.dtype.byteorder))


@dataclass(frozen=True, slots=True)
class Problem:
    """A file, or a part of one, that was not read. The message names the file."""

    file: Path
    message: str
    changed: bool = False  # whether the cause is that the file changed
    has_no_weights: bool = False  # or only that it is a model with nothing to read

    @classmethod
    def of(cls, file: Path, error: FileError) -> Problem:
        changed = isinstance(error, FileChangedError)
        return cls(file, str(error), changed, isinstance(error, NoWeightsError))

    def error(self) -> FileError:
        return (FileChangedError if self.changed else FileError)(self.message)


@dataclass(frozen=True, slots=True)
class Contents:
    """What was found at a path."""

    tensors: tuple[NamedTensor, ...] = ()
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()  # what the user should know about how it was read
    companions: tuple[FileVersion, ...] = ()  # other files that hold its values
    passed_over: tuple[Path, ...] = ()  # files in a folder that were not read as tensors
    plain_numbers: tuple[tuple[str, object], ...] = ()  # by name: those outside any tensor

    @classmethod
    def joined(cls, parts: Sequence[Contents]) -> Contents:
        return cls(
            tensors=tuple(tensor for part in parts for tensor in part.tensors),
            problems=tuple(problem for part in parts for problem in part.problems),
            notes=tuple(note for part in parts for note in part.notes),
            companions=tuple(file for part in parts for file in part.companions),
            passed_over=tuple(file for part in parts for file in part.passed_over),
            plain_numbers=tuple(named for part in parts for named in part.plain_numbers),
        )

    def by_name(self) -> dict[str, NamedTensor]:
        """Every tensor, for callers that can do nothing with only some of them."""
        if self.problems:
            raise self.problems[0].error()
        return {tensor.name: tensor for tensor in named_apart(self.tensors)}


def holds_numbers(dtype: str) -> bool:
    """False for text, dates and opaque bytes, whose names numpy cannot always read back."""
    return dtype.startswith(("float", "bfloat", "complex", "int", "uint", "bool"))


def named_apart(tensors: Sequence[NamedTensor]) -> tuple[NamedTensor, ...]:
    """The tensors, with a repeated name numbered: w, w#2, w#3."""
    pairs = zip(tensors, numbered_apart([tensor.name for tensor in tensors]), strict=True)
    return tuple(one if name == one.name else replace(one, name=name) for one, name in pairs)
