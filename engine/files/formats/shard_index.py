"""The index of a sharded checkpoint, which says which file holds each tensor."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import FileError
from ..limits import MAX_JSON_BYTES
from ..tensor import Problem
from .safetensors import parse_json

_NUMBERED = re.compile(r"(.*-)(\d{5})(-of-(\d{5})\..+)")


def shards_of(path: Path) -> dict[str, list[str]]:
    """Each shard's location, and the names of the tensors that it should hold."""
    size = path.stat().st_size
    if size > MAX_JSON_BYTES:
        raise FileError(f"{path} has {size:,} bytes, past an index's limit of {MAX_JSON_BYTES:,}")
    weight_map = parse_json(path, path.read_bytes(), "index").get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise FileError(f"{path} is damaged: its weight_map lists no tensors")
    shards = defaultdict(list)
    for name, held in weight_map.items():
        for location in held if isinstance(held, list) and held else [held]:  # Keras gives lists
            if not isinstance(location, str):
                raise FileError(f"{path} is damaged: it names no file for {name!r}")
            shards[location].append(name)
    return dict(sorted(shards.items()))


def is_numbered(path: Path) -> bool:
    """Whether the file has a name such as model-00002-of-00003.gguf."""
    return bool(_NUMBERED.fullmatch(path.name))


def series_of(path: Path) -> list[Path]:
    """A numbered file, and those beside it whose names differ only in the first number."""
    found = _NUMBERED.fullmatch(path.name)
    assert found is not None
    names = (f"{found[1]}{number:05}{found[3]}" for number in range(1, int(found[4]) + 1))
    return sorted({path, *filter(os.path.lexists, map(path.with_name, names))})


def gaps_among(files: Iterable[Path]) -> Iterator[Problem]:
    """With no index, names such as model-00002-of-00003 still show that a shard is missing."""
    series: dict[tuple[Path, str, str, int], set[int]] = defaultdict(set)
    for file in files:
        if found := _NUMBERED.fullmatch(file.name):
            series[file.parent, found[1], found[3], int(found[4])].add(int(found[2]))
    for (folder, prefix, suffix, total), numbers in series.items():
        if len(numbers) < total:
            number = next(n for n in range(1, total + 1) if n not in numbers)
            missing = folder / f"{prefix}{number:05}{suffix}"
            yield Problem(
                missing, f"{missing} is missing: {len(numbers)} of {total} shards are here"
            )
