"""Sizes for the open dimensions of generated inputs, guessed from their names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..errors import ShapeError
from .axes import Dim
from .signature import Declared

_MAX_RANK = 64  # numpy's
_USUAL_SIZE = 16

_PAST = re.compile(r"^past[^+]*$")
# A decoder's mask covers the cache and the new tokens. Exporters write "past + 1" for that too.
_TOTAL = re.compile(r"^past.*\+|^total.*(seq|len)")
_SEQUENCE = re.compile(r"seq|len|time")
# As torch.export writes a size that follows from another: 2*s0, s0 + 1.
_LINEAR = re.compile(r"(?:(\d{1,9})\*)?([A-Za-z_]\w*)(?: ([+-]) (\d{1,9}))?")

# The first pattern that a dimension's name matches gives its size.
_SIZES = (
    (re.compile(r"batch|^[bn]$"), 1),
    (_PAST, 0),  # an empty key-value cache
    (re.compile(r"height|width|^[hw]$"), 224),
    (re.compile(r"channel|^c$"), 3),
    (re.compile(r"samples"), 16_000),
    (_SEQUENCE, _USUAL_SIZE),
)
_IMAGE_SIZES = (1, 3, 224, 224)


def choose_shapes(
    inputs: Sequence[Declared], settled: Mapping[str, int]
) -> dict[str, tuple[int, ...]]:
    """A shape for each input. `settled` holds the dimension names whose size is known."""
    all_dims = {declared.name: _dims(declared) for declared in inputs}
    guessed: dict[str, int] = {}
    for dims in all_dims.values():
        for axis, dim in enumerate(dims):
            if isinstance(dim, str) and dim not in settled:
                guessed.setdefault(dim, _usual_size(dims, axis))
    sizes = {**settled, **guessed}
    sizes |= {name: size for name in guessed if (size := _derived(name, sizes)) is not None}

    def size_of(dims: Sequence[Dim], axis: int) -> int:
        dim = dims[axis]
        if dim is None:
            return _usual_size(dims, axis)
        return sizes[dim] if isinstance(dim, str) else dim

    return {
        name: tuple(size_of(dims, axis) for axis in range(len(dims)))
        for name, dims in all_dims.items()
    }


def _dims(declared: Declared) -> tuple[Dim, ...]:
    dims = (None,) if declared.dims is None else declared.dims
    if len(dims) > _MAX_RANK:
        raise ShapeError(f"input {declared.name!r} has {len(dims)} axes; numpy has {_MAX_RANK}")
    return dims


def _derived(name: str, sizes: Mapping[str, int]) -> int | None:
    """The size of a dimension whose name says that it follows from others."""
    if _TOTAL.search(name.lower()):
        others = {key.lower(): n for key, n in sizes.items() if not _TOTAL.search(key.lower())}
        past = [n for key, n in others.items() if _PAST.search(key)]
        new = [n for key, n in others.items() if _SEQUENCE.search(key) and "past" not in key]
        if new:
            return sum(past[:1]) + new[0]
    if (linear := _LINEAR.fullmatch(name)) and linear[2] != name and linear[2] in sizes:
        factor, base, sign, offset = linear.groups(default="")
        return max(int(factor or 1) * sizes[base] + int(sign + offset or 0), 0)
    return None


def _usual_size(dims: Sequence[Dim], axis: int) -> int:
    name = str(dims[axis] or "").lower()
    for pattern, size in _SIZES:
        if pattern.search(name) and (size != 1 or len(dims) > 1 or "batch" in name):
            return size
    if len(dims) == 4 and dims[3] in (1, 3):  # an image with its channels last
        return 1 if axis == 0 else _IMAGE_SIZES[-1]
    if len(dims) == 4 and (dims[1] in (1, 3) or not isinstance(dims[1], int)):
        return _IMAGE_SIZES[axis]
    return 1 if axis == 0 and len(dims) > 1 else _USUAL_SIZE
