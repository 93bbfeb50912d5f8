"""Declared dimensions, and how a shape measures up to them, axis by axis."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..errors import UsageError

# A fixed size, a name that stands for one size wherever it appears, or None for any size.
Dim: TypeAlias = int | str | None

_ANY = ("?", "*", "None", "any")


@dataclass(frozen=True, slots=True)
class Binding:
    """The size that a named dimension took, and what gave it."""

    size: int
    source: str


Bindings: TypeAlias = dict[str, Binding]


@dataclass(frozen=True, slots=True)
class Mismatch:
    axis: int | None  # None when the number of axes is wrong
    message: str
    is_named: bool = False


def mismatches(
    dims: Sequence[Dim], shape: Sequence[Dim], bindings: Bindings, *, source: str
) -> Iterator[Mismatch]:
    """Where `shape` contradicts `dims`. Names met for the first time are added to `bindings`.

    `shape` may be a declaration too: its open sizes contradict nothing.
    """
    if len(dims) != len(shape):
        found, wanted = (f"rank {len(s)} {format_dims(s)}" for s in (shape, dims))
        yield Mismatch(None, f"it has {found}, but {wanted} is expected")
        return
    for axis, (dim, size) in enumerate(zip(dims, shape, strict=True)):
        if not isinstance(size, int) or dim is None:
            continue
        if isinstance(dim, int):
            if size != dim:
                yield Mismatch(axis, f"axis {axis} is {size}, but {dim} is expected")
        elif (bound := bindings.setdefault(dim, Binding(size, source))).size != size:
            message = f"axis {axis} ({dim!r}) is {size}, but {bound.source} made it {bound.size}"
            yield Mismatch(axis, message, is_named=True)


def format_dims(dims: Sequence[Dim] | None) -> str:
    """'(batch, 3, ?)'."""
    if dims is None:
        return "any shape"
    return f"({', '.join('?' if dim is None else str(dim) for dim in dims)})"


def parse_dims(text: str) -> tuple[Dim, ...]:
    """The inverse of `format_dims`; the parentheses may be left out, and 2x3 is read too."""
    inside = text.strip().strip("()[]").strip()
    if re.fullmatch(r"\d+(\s*x\s*\d+)+", inside):
        inside = inside.replace("x", ",")
    words = [word.strip().strip("'\"") for word in re.split("[,×]", inside.removesuffix(","))]
    if words == [""]:
        return ()
    dims = [
        None if word in _ANY else int(word) if re.fullmatch(r"-?\d{1,18}", word) else word
        for word in words
    ]
    return valid_dims(dims, owner=repr(text), any_size="?")


def valid_dims(dims: object, *, owner: str, any_size: str = "None") -> tuple[Dim, ...]:
    """`dims` as a tuple, or an error that says which entry is no dimension."""
    if not isinstance(dims, tuple | list):
        raise UsageError(f"{owner}: dims must be a tuple such as ('batch', 1000), not {dims!r}")
    valid: list[Dim] = []
    for axis, dim in enumerate(dims):
        if hasattr(dim, "__index__") and not isinstance(dim, bool):
            if dim <= 0:
                raise UsageError(
                    f"{owner}: axis {axis} is {dim}, but a fixed size is at least 1; "
                    f"write {any_size} for any size"
                )
            valid.append(int(dim))
        elif dim is None or (isinstance(dim, str) and dim):
            valid.append(dim)
        else:
            raise UsageError(f"{owner}: axis {axis} is {dim!r}, not a size, a name or {any_size}")
    return tuple(valid)
