"""Seeded inputs that make sense: masks of ones, indices in range, lengths that fit."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto

from ..errors import ShapeError, UsageError
from ..tensors.values import Value
from .axes import format_dims
from .consumers import Consumers
from .signature import Declared, ValueKind
from .sizes import choose_shapes
from .validation import numpy_dtype

MAX_GENERATED_BYTES = 2 << 30
_DRAWN_BYTES = 4  # narrow values are drawn as 32-bit ones first

_ONES = re.compile(r"mask|scale|speed|temperature")
_ZEROS = re.compile(r"token_type|segment|use_cache")
_POSITIONS = re.compile(r"position")
_LENGTHS = re.compile(r"(^|_)(len|lens|length|lengths|seqlens)($|_)")


def generate_inputs(
    graph: GraphProto,
    missing: Sequence[Declared],
    given: Mapping[str, Value],
    sizes: Mapping[str, int],
    seed: int,
) -> dict[str, Value]:
    """Values for the `missing` inputs. `sizes` holds the dimension names that are settled."""
    for declared in missing:
        if declared.dtype is None:
            raise ShapeError(f"input {declared.name!r} ({declared}) cannot be generated: give it")
    shapes = choose_shapes(missing, sizes)
    _check_size(missing, shapes)
    shapes = {n: v.shape for n, v in given.items() if isinstance(v, np.ndarray)} | shapes
    consumers = Consumers(graph, shapes)
    sequence_length = next((shape[1] for shape in shapes.values() if len(shape) > 1), 1)
    values: dict[str, Value] = {}
    for declared in missing:
        # Seeded by name too, so that an input keeps its values whichever others are given.
        rng = np.random.default_rng([seed, zlib.crc32(declared.name.encode())])
        dtype = numpy_dtype(str(declared.dtype))
        drawn = _draw(declared, shapes[declared.name], rng, consumers, sequence_length)
        array = np.asarray(drawn).astype(dtype, copy=False)
        values[declared.name] = [array] if declared.kind is ValueKind.SEQUENCE else array
    return values


def _check_size(missing: Sequence[Declared], shapes: Mapping[str, tuple[int, ...]]) -> None:
    needs = {
        declared.name: math.prod(max(size, 1) for size in shapes[declared.name])
        * max(numpy_dtype(str(declared.dtype)).itemsize, _DRAWN_BYTES)
        for declared in missing
    }
    if sum(needs.values()) > MAX_GENERATED_BYTES:
        largest = max(needs, key=needs.__getitem__)
        raise UsageError(
            f"the generated inputs would pass the limit of {MAX_GENERATED_BYTES >> 30} GiB, with "
            f"{largest!r} at {format_dims(shapes[largest])}: choose smaller sizes with --dim, "
            "or give the inputs in a file"
        )


def _draw(
    declared: Declared,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    consumers: Consumers,
    sequence_length: int,
) -> NDArray[Any]:
    name, dtype = declared.name.lower(), str(declared.dtype)
    if dtype == "string":
        return np.array(["nan", "inf", "zero", "one"], object)[rng.integers(4, size=shape)]
    if _ONES.search(name):
        return np.ones(shape, np.uint8)
    if dtype == "bool":
        return rng.integers(1 if _ZEROS.search(name) else 2, size=shape, dtype=np.uint8)
    if "int" in dtype:
        limit = consumers.index_limit(declared.name)
        if limit is None and _LENGTHS.search(name):
            return np.full(shape, sequence_length, np.int32)
        return _integers(name, dtype, shape, rng, limit)
    if consumers.needs_positive(declared.name) or dtype == "float8_e8m0fnu":
        return rng.random(shape, np.float32) + np.float32(0.5)
    return rng.standard_normal(shape, np.float64 if dtype == "float64" else np.float32)


def _integers(
    name: str, dtype: str, shape: tuple[int, ...], rng: np.random.Generator, limit: int | None
) -> NDArray[Any]:
    bits, is_signed = int(re.sub(r"\D", "", dtype)), not dtype.startswith("u")
    end = min(1 << (bits - is_signed), limit or 1 << 31, (1 << 31) - 1)
    if _ZEROS.search(name):
        return np.zeros(shape, np.uint8)
    if _POSITIONS.search(name) and shape:
        return np.broadcast_to(np.arange(shape[-1]) % end, shape).copy()
    if limit is not None or bits == 8:  # indices, or pixels
        return rng.integers(end, size=shape, dtype=np.int32)
    # Small and never zero, so that they are safe as counts and as divisors.
    return rng.integers(1, min(end, 4), size=shape, dtype=np.int32)
