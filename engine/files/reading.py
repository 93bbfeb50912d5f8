"""Opening any tensor file, index or folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..access import ANY_FILE, AccessPolicy, PathLike
from ..errors import FileError
from ..file_versions import FileVersion
from ..wording import some
from .failures import NotTensorsError, reading
from .formats.npz import members
from .formats.table import Format
from .identifying import identify, stands_alone
from .options import NO_OPTIONS, ReadOptions
from .sources import Source, list_sources, real
from .tensor import Contents, Problem


def open_tensors(
    path: PathLike, *, policy: AccessPolicy = ANY_FILE, options: ReadOptions = NO_OPTIONS
) -> Contents:
    """The tensors at `path`, and what could not be read. Finding no tensor at all is an error."""
    listing = list_sources([path], policy, options)
    opened = [(source.path, open_source(source, policy, options)) for source in listing.sources]
    opened += listing.unread()
    is_claimed = claimed_by(part for _, part in opened)
    contents = Contents.joined([part for file, part in opened if not is_claimed(file)])
    if contents.tensors:
        return contents
    raise (
        contents.problems[0].error()
        if contents.problems
        else FileError(f"{path} holds no tensor files")
    )


def read_arrays(path: PathLike, *, policy: AccessPolicy = ANY_FILE) -> dict[str, NDArray[Any]]:
    """Every tensor at `path` by name, aligned and in native byte order."""
    if format_of(path, policy=policy) == Format.NPZ:
        with reading(Path(path)):
            if not any(members(FileVersion.of(Path(path)))):
                return {}  # the inputs of a model that has none
    arrays = {name: t.read() for name, t in open_tensors(path, policy=policy).by_name().items()}
    return {name: np.require(x, x.dtype.newbyteorder("="), "A") for name, x in arrays.items()}


def format_of(path: PathLike, *, policy: AccessPolicy = ANY_FILE) -> Format | None:
    """None for a folder, or a file that cannot be told."""
    try:
        with reading(Path(path)):
            return identify(policy.check(path), NO_OPTIONS)
    except FileError:
        return None


def is_onnx_model(path: PathLike, *, policy: AccessPolicy = ANY_FILE) -> bool:
    """Whether `path` is a model, or is named like one and is not another format."""
    found = format_of(path, policy=policy)
    return found == Format.ONNX or (found is None and Path(path).suffix.lower() == ".onnx")


def open_source(source: Source, policy: AccessPolicy, options: ReadOptions) -> Contents:
    """Read one file's header. Whatever is wrong with the file comes back as a problem."""
    path, reader = source.path, source.format.reader()
    try:
        with reading(path):
            version = source.version or FileVersion.of(path)
            try:
                contents: Contents = reader.read(version, policy, options)
            finally:
                version.check()  # a file that is being written seems damaged, or seems sound
        if not contents.tensors and not contents.problems:
            raise NotTensorsError(f"{path} holds no tensors")
    except FileError as error:
        if isinstance(error, NotTensorsError) and not source.named:
            return Contents(passed_over=(path,))
        return Contents(problems=(Problem.of(path, error),))
    if absent := sorted(set(source.promised) - {tensor.name for tensor in contents.tensors}):
        message = f"{path} is missing {some([*map(repr, absent)], 1)}, which its index places there"
        return replace(contents, problems=(*contents.problems, Problem(path, message)))
    return contents


def claimed_by(opened: Iterable[Contents]) -> Callable[[Path], bool]:
    """Whether a file is nothing but a model's external data, and so was read with that model.

    External data may also lie in a checkpoint, which can hold tensors that the model leaves out.
    """
    claimed = {real(file.path) for part in opened for file in part.companions}
    return lambda file: bool(claimed) and real(file) in claimed and not stands_alone(file)
