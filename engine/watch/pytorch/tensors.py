"""Reading any torch tensor without disturbing the program."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any, TypeAlias

import torch

Tensor: TypeAlias = Any

# Devices that answer at once. On any other a read stalls the queue, so reads are put off.
IMMEDIATE_DEVICES = {"cpu"}
PLAIN = (torch.Tensor, torch.nn.Parameter)
REDUCIBLE = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
_NESTING = 6


@contextmanager
def unobserved() -> Iterator[None]:
    """For our own operators, which no mode, subclass or graph may see."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def dense(x: Tensor) -> Tensor | None:
    """An ordinary tensor that shares the numbers of `x`; None if it has none to share."""
    if type(x) not in PLAIN:
        if hasattr(x, "__tensor_flatten__"):  # a DTensor, a jagged tensor
            return dense(getattr(x, x.__tensor_flatten__()[0][0]))
        if is_opaque(type(x)) or torch.nn.parameter.is_lazy(x):
            return None
    if x.is_meta or x.is_mkldnn or x._is_zerotensor() or not torch._C._has_storage(x):
        if x.is_meta or x.is_mkldnn or x.layout is torch.strided:
            return None
        return x._values() if x.is_sparse else x.values()
    return x.values() if x.is_nested else x


def is_opaque(kind: Any) -> bool:
    """Whether a class of tensors computes by itself, out of our sight."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def floats(x: Tensor) -> Tensor | None:
    """`dense`, for a tensor that could hold NaN or Inf."""
    found = dense(x) if x.dtype.is_floating_point or x.dtype.is_complex else None
    return found if found is not None and found.numel() and not _is_packed(found) else None


def _is_packed(x: Tensor) -> bool:
    return x.dtype not in REDUCIBLE and "float4" in str(x.dtype)


def real(x: Tensor) -> Tensor:
    """In a type that torch can reduce. A complex number is as large as its larger part."""
    if x.dtype in REDUCIBLE:
        return x
    if x.is_complex():
        return torch.view_as_real(x.resolve_conj()).abs().amax(-1)
    return x.float()


def extremes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the greatest value, still on the device. Both are NaN if any value is."""
    x = real(x)
    # On the CPU, aminmax copies a tensor that is not contiguous, and is slower than two passes.
    if x.is_cpu and (x.numel() > 8192 or not x.is_contiguous()):
        return x.amin(), x.amax()
    return torch.aminmax(x)  # type: ignore[no-any-return]


def read_back(scalars: Sequence[Tensor]) -> list[float]:
    """The values of many scalars, in one transfer for each device."""
    groups: dict[Any, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, scalar in enumerate(scalars):
        groups[scalar.device][scalar.dtype].append(position)
    values = [math.nan] * len(scalars)
    for by_dtype in groups.values():
        stacks = [torch.stack([scalars[i] for i in group]) for group in by_dtype.values()]
        positions = (i for group in by_dtype.values() for i in group)
        for position, value in zip(positions, torch.cat(stacks).tolist(), strict=True):
            values[position] = value
    return values


def tensors_in(value: object, name: str = "", depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    """The tensors in a batch or a module's output, with their paths."""
    parts: Any = ()
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = enumerate(value)
    elif isinstance(value, torch.distributions.Distribution):
        parts = vars(value).items()
    elif is_dataclass(value):
        parts = ((part.name, getattr(value, part.name, None)) for part in fields(value))
    for key, part in parts if depth < _NESTING else ():
        yield from tensors_in(part, f"{name}.{key}" if name else str(key), depth + 1)


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def limit_of(dtype: Any) -> float:
    return float(torch.finfo(dtype).max)


def is_surely_finite(x: Tensor) -> bool:
    """The quickest test, for a tensor whose magnitude does not matter. A sum may overflow."""
    return math.isfinite(real(x).sum().item())
