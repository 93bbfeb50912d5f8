"""From a saved tensor to a named one. Most stream from the file; torch builds the rest."""

from __future__ import annotations

import math
import re
import threading
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....tensors.arrays import as_array
from ....tensors.dtypes import FLOAT_FORMATS, dtype_named
from ...storage import Computed, Sparse, Storage, carrier_of, check_unpacked, unpack_bits
from ...tensor import NamedTensor
from .saved import JAGGED, NESTED, QUANTISED, Rebuilt, SavedStorage, SavedTensor, Strided

_BUILDING = threading.Lock()  # the filters of warnings belong to the whole process
_PAIRS = "float4_e2m1fn_x2"  # two values in each byte
_IN_NUMPY = re.compile(r"bool|u?int(8|16|32|64)|complex(64|128)")
_IN_A_BYTE = re.compile(r"(u?int)[1-7]")  # torch gives each such value a byte


def named_tensors(
    torch: Any, path: Path, name: str, saved: SavedTensor | SavedStorage
) -> list[NamedTensor]:
    """The tensor, or the parts of a nested one."""
    form = saved.whole() if isinstance(saved, SavedStorage) else saved.form
    if isinstance(form, Strided):
        return [_strided(torch, path, name, form)]
    if form.builder == QUANTISED:
        values = Computed(partial(_values, torch, form))
        return [NamedTensor(path, name, "float32", tuple(form.arguments[2]), values)]
    if form.builder == JAGGED:
        parts = _jagged_parts(*_built(torch, form.arguments))
        return [in_memory(path, f"{name}.{n}", as_array(x)) for n, x in enumerate(parts)]
    built = _built(torch, form)
    if form.builder == NESTED:
        return [in_memory(path, f"{name}.{n}", as_array(x)) for n, x in enumerate(built.unbind())]
    if built.layout == torch.strided:
        return [in_memory(path, name, as_array(built))]
    listed, shape = built.detach().to_sparse_coo().coalesce(), tuple(built.shape)
    sparse = Sparse.of(as_array(listed.values()), listed.indices().numpy(), shape)
    return [NamedTensor(path, name, sparse.values.dtype.name, shape, sparse)]


def in_memory(path: Path, name: str, values: NDArray[Any]) -> NamedTensor:
    return NamedTensor(path, name, values.dtype.name, values.shape, Computed(lambda: values))


def _strided(torch: Any, path: Path, name: str, form: Strided) -> NamedTensor:
    dtype, shape = str(form.dtype).removeprefix("torch."), form.shape
    form.stream(np.dtype("u1"))  # which tests its bounds
    if (size := math.prod(shape)) > form.reach:
        check_unpacked(size * form.dtype.itemsize, f"{path}: the broadcast tensor {name!r}")
    storage: Storage
    if narrow := _IN_A_BYTE.fullmatch(dtype):
        dtype = f"{narrow[1]}8"
    if dtype == _PAIRS:
        dtype, shape = _PAIRS.removesuffix("_x2"), (*shape[:-1], 2 * math.prod(shape[-1:]))
        storage = Computed(lambda: unpack_bits(form.gathered(np.dtype("u1")), 4, dtype))
    elif form.flags or not (dtype in FLOAT_FORMATS or _IN_NUMPY.fullmatch(dtype)):
        dtype = as_array(torch.empty(0, dtype=form.dtype)).dtype.name  # if it has numbers at all
        storage = Computed(partial(_values, torch, form))
    elif form.order:
        storage = form.stream(carrier_of(dtype), form.order)  # type: ignore[assignment]
    else:
        storage = Computed(lambda: _native(form, carrier_of(dtype)).view(dtype_named(dtype)))
    return NamedTensor(path, name, dtype, shape, storage)


def _jagged_parts(values: Any, offsets: Any, lengths: Any, ragged_axis: int) -> list[Any]:
    counts = offsets.diff() if lengths is None else lengths
    runs = zip(offsets.tolist(), counts.tolist(), strict=False)
    return [values.narrow(ragged_axis - 1, start, count) for start, count in runs]


def _native(form: Strided, carrier: np.dtype[Any]) -> NDArray[Any]:
    return form.gathered(carrier).astype(carrier, copy=False)


def _values(torch: Any, form: Strided | Rebuilt) -> NDArray[Any]:
    with _BUILDING, warnings.catch_warnings(action="ignore"):
        return as_array(_built(torch, form))


def _built(torch: Any, value: Any) -> Any:
    """`value`, with torch's own tensors and storages in place of ours."""
    match value:
        case SavedTensor():
            return _built(torch, value.form)
        case SavedStorage():
            # A complex number's two parts each have a byte order.
            width = value.dtype.itemsize // (2 if value.dtype.is_complex else 1)
            words = value.whole().stream(np.dtype(f"u{width}"))
            data = words.read((value.length * value.dtype.itemsize // width,)).astype(f"u{width}")
            untyped = torch.from_numpy(data.view(np.uint8)).untyped_storage()
            return torch.TypedStorage(wrap_storage=untyped, dtype=value.dtype, _internal=True)
        case Strided():
            value.stream(np.dtype("u1"))
            view = (_built(torch, value.storage), value.offset, value.shape, value.strides)
            return torch._utils._rebuild_tensor_v3(*view, False, {}, value.dtype, value.flags)
        case Rebuilt():
            with torch.sparse.check_sparse_tensor_invariants():
                built = getattr(torch._utils, value.builder)(*_built(torch, value.arguments))
                torch._utils._validate_loaded_sparse_tensors()
            return built
        case tuple() | list():
            return type(value)(_built(torch, item) for item in value)
    return value
