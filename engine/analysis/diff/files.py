"""Two tensor files or dictionaries of arrays, name by name, one pair in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...access import AccessPolicy, PathLike
from ...errors import FileError, UsageError
from ...execution import activity
from ...files.reading import open_tensors
from ...files.tensor import named_apart
from ...tensors.agreement import Precision, Tolerance
from ...tensors.arrays import as_array
from ...tensors.dtypes import Array
from ...wording import counted, some
from ..pairing.distance import tensor_diff
from ..pairing.tensor_diff import Role
from .pictures import pictures
from .results import SetDiff

FileOrArrays = PathLike | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class _Tensors:
    readers: Mapping[str, Callable[[], Array]]
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    nameless: bool = False  # one tensor, called after its file
    plain_numbers: Mapping[str, object] = field(default_factory=dict)


class FilePair:
    """Two opened sets of tensors. `names` maps those of A to their twins in B."""

    def __init__(self, a: FileOrArrays, b: FileOrArrays, policy: AccessPolicy) -> None:
        self.a, self.b = _open(a, policy), _open(b, policy)
        self.names = {name: name for name in self.a.readers if name in self.b.readers}
        lone = len(self.a.readers) == len(self.b.readers) == 1
        if lone and (self.a.nameless or self.b.nameless):
            self.names = dict(zip(self.a.readers, self.b.readers, strict=True))

    def read(self, name: str) -> tuple[Array, Array]:
        """A's tensor and B's."""
        return self.a.readers[name](), self.b.readers[self.names[name]]()


def diff_files(pair: FilePair, tolerance: float | None) -> SetDiff:
    """Compare every tensor that both sides have."""
    rows = []
    failures = [*pair.a.problems, *pair.b.problems]
    for done, name in enumerate(pair.names):
        activity.announce(done, len(pair.names), name)
        try:
            a, b = pair.read(name)
        except FileError as error:
            failures.append(str(error))
            continue
        allowed = Tolerance.for_precision(max(Precision.of(a), Precision.of(b)), tolerance)
        rows.append(tensor_diff(name, Role.TENSOR, b, a, allowed))
        del a, b
    warnings = [*pair.a.notes, *pair.b.notes, *_plain_number_warnings(pair.a, pair.b)]
    if shared := [r.name for r in rows if r.reason is None and r.finite < np.prod(r.shape)]:
        warnings.append(
            f"both sides hold the same NaN or Inf in {counted(len(shared), 'tensor')}, "
            f"first {shared[0]!r}: `nanscope scan` locates them"
        )
    worst = max(rows, key=lambda row: row.badness(), default=None)
    paired = set(pair.names.values())
    return SetDiff(
        tensors=tuple(rows),
        only_a=tuple(name for name in pair.a.readers if name not in pair.names),
        only_b=tuple(name for name in pair.b.readers if name not in paired),
        failures=tuple(dict.fromkeys(failures)),
        warnings=tuple(warnings),
        pictures=pictures(worst.name, *pair.read(worst.name)[::-1]) if worst else None,
    )


def _plain_number_warnings(a: _Tensors, b: _Tensors) -> Iterator[str]:
    """Steps and dates differ between equal models, so these do not decide the verdict."""
    differing = [
        repr(name)
        for name, value in a.plain_numbers.items()
        if name not in a.readers and b.plain_numbers.get(name, value) != value
    ]
    if differing:
        yield f"plain numbers differ, which are not tensors and do not decide: {some(differing)}"


def _open(source: FileOrArrays, policy: AccessPolicy) -> _Tensors:
    if isinstance(source, Mapping):
        return _Tensors({str(name): partial(_array, name, x) for name, x in source.items()})
    path = Path(source)
    contents = open_tensors(path, policy=policy)
    tensors = named_apart(contents.tensors)
    return _Tensors(
        {tensor.name: tensor.read for tensor in tensors},
        tuple(problem.message for problem in contents.problems),
        contents.notes,
        nameless=tensors[0].name == path.stem,
        plain_numbers={name: _as_python(value) for name, value in contents.plain_numbers},
    )


def _as_python(value: object) -> object:
    """Python's numbers and lists, which `!=` compares whatever their sizes and types."""
    if isinstance(value, list):
        return list(map(_as_python, value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _array(name: str, value: object) -> Array:
    if isinstance(value, np.ndarray) and value.dtype.kind in "SUT":
        return value
    try:
        return as_array(value)
    except UsageError as error:
        raise UsageError(f"tensor {name!r}: {error}") from error
