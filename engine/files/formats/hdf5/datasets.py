"""What the HDF5 library is asked, and what it answers: small values that cross a pipe."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....file_versions import FileVersion
from ...storage import Shape, Sparse


@dataclass(frozen=True, slots=True)
class Container:
    """An HDF5 file, which may be a part of another file."""

    version: FileVersion
    start: int
    length: int

    @classmethod
    def of(cls, version: FileVersion) -> Container:
        return cls(version, 0, version.size)


@dataclass(frozen=True, slots=True)
class Run:
    """Bytes in a file."""

    version: FileVersion
    offset: int
    nbytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Dataset:
    """One dataset. Unless it has `runs` or is `ragged`, only the library can read it."""

    name: str  # from the root of the file that the user named
    container: Container
    address: bytes  # its path in the container, with no link in it
    shape: Shape
    dtype: np.dtype[Any]
    stands_for: str | None = None  # the type of its opaque bytes, if an attribute names it
    runs: tuple[Run, ...] = ()  # its bytes, where they are just as numpy would have them
    chunks: Shape | None = None
    sources: tuple[FileVersion, ...] | None = None  # the files behind a virtual dataset
    ragged: Sparse | None = None  # rows of different lengths, along a last axis


@dataclass(slots=True)
class Inventory:
    datasets: list[Dataset] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    bad_attributes: list[str] = field(default_factory=list)  # those that hold NaN or Inf
    dangling_links: list[str] = field(default_factory=list)
    companions: list[FileVersion] = field(default_factory=list)
