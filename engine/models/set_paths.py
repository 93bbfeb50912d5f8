"""The input sets that a folder or a pattern stands for."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from ..access import AccessPolicy
from ..errors import FileError
from ..files.options import NO_OPTIONS
from ..files.reading import open_source
from ..files.sources import list_sources
from .input_files import is_data_set, is_unnamed, set_paths
from .signature import Signature

_WILDCARD = re.compile(r"[*?[]")


def input_paths(
    path: Path, signature: Signature, policy: AccessPolicy, passed_over: list[Path]
) -> list[Path]:
    """A file or folder for each set, in natural order. Files that give none join `passed_over`."""
    named = _named(path, policy)
    return [found for one in named for found in _sets_at(one, signature, policy, passed_over)]


def output_paths(path: Path, sets: int, policy: AccessPolicy) -> list[Path]:
    """The same for expected outputs: a folder is split if it has an entry for each set."""
    named = _named(path, policy)
    if sets == 1 or named != [path] or not path.is_dir() or is_data_set(path, policy):
        return named
    files = (source.path for source in list_sources([path], policy, NO_OPTIONS).sources)
    entries = _entries(path, (file for file in files if file.is_relative_to(path)))
    return entries if len(entries) == sets else named


def _named(path: Path, policy: AccessPolicy) -> list[Path]:
    is_pattern = _WILDCARD.search(str(path)) and not os.path.lexists(path)
    named = _matches(path, policy) if is_pattern else [path]
    return [found for one in named for found in set_paths(one, policy)]


def _matches(pattern: Path, policy: AccessPolicy) -> list[Path]:
    fixed = takewhile(lambda part: not _WILDCARD.search(part), pattern.parts)
    policy.check(Path(*fixed), shown=pattern)
    found = [Path(name) for name in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207
    if not found:
        raise FileError(f"no file matches {pattern}")
    parents = {parent for path in found for parent in path.parents}  # `**` gives those too
    matches = [policy.check(path, shown=pattern) for path in found if path not in parents]
    return sorted(matches, key=_natural)


def _sets_at(
    path: Path, signature: Signature, policy: AccessPolicy, passed_over: list[Path]
) -> list[Path]:
    if not path.is_dir() or is_data_set(path, policy):
        return [path]
    listing = list_sources([path], policy, NO_OPTIONS)
    problems = [problem for _, part in listing.unread() for problem in part.problems]
    passed_over += listing.passed_over
    gives: dict[Path, Sequence[str]] = {}
    for source in listing.sources:
        contents = open_source(source, policy, NO_OPTIONS)
        problems += contents.problems
        passed_over += contents.passed_over
        names = [tensor.name for tensor in contents.tensors]
        if len(signature.inputs) == 1 and is_unnamed(names, source.path, signature):
            names = [signature.inputs[0].name]
        if contents.passed_over and source.path.suffix.lower() == ".npz":
            raise FileError(f"{source.path} holds no arrays, so it is no input set")
        if names and source.path.suffix.lower() != ".onnx":  # the model may lie among its inputs
            gives[source.path] = names
    if problems:  # a set that is skipped would pass for one that was checked
        raise FileError(problems[0].message)
    if not all(file.is_relative_to(path) for file in gives):
        return [path]
    if len(gives) == 1 and not signature.inputs[1:]:
        return list(gives)
    return _split(path, gives, {declared.name for declared in signature.inputs}, policy)


def _split(
    folder: Path, gives: Mapping[Path, Sequence[str]], inputs: set[str], policy: AccessPolicy
) -> list[Path]:
    """A folder is one set, unless two of its files give the same input."""
    counts = Counter(name for names in gives.values() for name in names if name in inputs)
    if max(counts.values(), default=0) < 2 or is_data_set(folder, policy):
        return [folder]
    sets = []
    for entry in _entries(folder, gives):
        if entry in gives:
            sets.append(entry)
        else:
            inside = {file: names for file, names in gives.items() if file.is_relative_to(entry)}
            sets += _split(entry, inside, inputs, policy) if len(inside) > 1 else list(inside)
    return sets


def _entries(folder: Path, files: Iterable[Path]) -> list[Path]:
    """What a folder holds directly, of these files and the folders that they are in."""
    return sorted({folder / file.relative_to(folder).parts[0] for file in files}, key=_natural)


def _natural(path: Path) -> list[str | int]:
    """A key that puts 2.npz before 10.npz."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
