"""Reading any torch tensor without disturbing the program."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TypeAlias, TypeVar

import torch

Tensor: TypeAlias = Any
_F = TypeVar("_F", bound=Callable[..., Any])

# Devices that answer at once. On any other a read stalls the queue, so reads are put off.
IMMEDIATE_DEVICES = {"cpu"}
PLAIN = (torch.Tensor, torch.nn.Parameter)
REDUCIBLE = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
_DTYPES = [one for one in vars(torch).values() if isinstance(one, torch.dtype)]
_FLOATS = REDUCIBLE | {one for one in _DTYPES if one.is_complex or "float8" in str(one)}
_NESTING = 6
_SMALL = 1 << 13  # values; for fewer, calling torch costs more than reading them
_JOINED = 1 << 15  # values; for fewer, a copy costs less than calls of its own
_has_storage = torch._C._has_storage
_frames = torch._C._dynamo.eval_frame


class unobserved:
    """A context for our own operators, which no mode, subclass or graph may see."""

    def __enter__(self) -> None:
        self._guards = torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction()
        self._guards[0].__enter__()
        self._guards[1].__enter__()
        self._had_grad = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)

    def __exit__(self, *error: object) -> None:
        torch._C._set_grad_enabled(self._had_grad)
        self._guards[1].__exit__(*error)
        self._guards[0].__exit__(*error)


def hidden_from_dynamo(function: _F) -> _F:
    """Keep torch.compile out of a function and all that it calls, at no cost to each call."""
    if hasattr(_frames, "skip_code"):  # PyTorch 2.6, which compiles nothing under a mode anyway
        _frames.skip_code(function.__code__)
    else:
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, skip))
    return function


def dense(x: Tensor) -> Tensor | None:
    """An ordinary tensor that shares the numbers of `x`; None if it has none to share."""
    if type(x) not in PLAIN:
        if hasattr(x, "__tensor_flatten__"):  # a DTensor, a jagged tensor
            return dense(getattr(x, x.__tensor_flatten__()[0][0]))
        if is_opaque(type(x)) or torch.nn.parameter.is_lazy(x):
            return None
    if _has_storage(x):
        return None if x.is_meta or x._is_zerotensor() else x.values() if x.is_nested else x
    if x.is_meta or x.is_mkldnn or x.layout is torch.strided:  # the last is functorch's
        return None
    return x._values() if x.is_sparse else x.values()


def unwrapped(x: Tensor) -> Tensor:
    """What lies under the wrappers of torch.func's transforms."""
    while torch._C._functorch.is_functorch_wrapped_tensor(x):
        x = torch._C._functorch.get_unwrapped(x)
    return x


def is_opaque(kind: Any) -> bool:
    """Whether a class of tensors computes by itself, out of our sight."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def floats(x: Tensor) -> Tensor | None:
    """`dense`, for a tensor that could hold NaN or Inf."""
    if x.dtype not in _FLOATS:
        return None
    found = dense(x)
    return found if found is not None and found.numel() else None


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
    if x.is_cpu and (x.numel() > _SMALL or not x.is_contiguous()):
        return x.amin(), x.amax()
    return torch.aminmax(x)  # type: ignore[no-any-return]


def read_back(scalars: Sequence[Tensor]) -> list[float]:
    """The values of many scalars, in one transfer for each device."""
    if "cpu" in IMMEDIATE_DEVICES and all(scalar.is_cpu for scalar in scalars):
        return [scalar.item() for scalar in scalars]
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


def packed(many: Iterable[Tensor]) -> list[Tensor]:
    """All the floats of many tensors in a few, with the small ones joined. None is passed over."""
    small: list[Tensor] = []
    found: list[Tensor] = []
    others: dict[Any, list[Tensor]] = defaultdict(list)
    for x in many:
        # A guard is meant to cost next to nothing, so the usual tensor is asked very little.
        if type(x) in PLAIN and x.dtype is torch.float32 and x.is_cpu and _has_storage(x):
            (small if x.numel() <= _JOINED else found).append(x)
        elif x is not None and (x := floats(x)) is not None:
            (others[x.dtype, x.device] if x.numel() <= _JOINED else found).append(x)
    joined = (
        torch._C._nn.flatten_dense_tensors(group) for group in (small, *others.values()) if group
    )
    return [*found, *(x for x in joined if x.numel())]


def total(x: Tensor) -> Tensor:
    """A sum that is not finite if any value is not. A mask of huge numbers overflows it too."""
    return x.sum(dtype=torch.float32) if x.dtype is torch.float16 else real(x).sum()


def holds_bad_values(x: Tensor) -> bool:
    """The exact test for NaN and Inf, which waits for the device."""
    return (found := floats(x)) is not None and not real(found).isfinite().all()


def is_surely_finite(x: Tensor) -> bool:
    """The quickest test, for a tensor whose magnitude does not matter."""
    return math.isfinite(total(x).item())


def are_surely_finite(many: Sequence[Tensor]) -> bool:
    """False also where the answer would stall a device."""
    if any(x is not None and x.device.type not in IMMEDIATE_DEVICES for x in many[:1]):
        return False
    return all(x.device.type in IMMEDIATE_DEVICES and is_surely_finite(x) for x in packed(many))


class Masks:
    """Buffers whose infinities were found to be meant. They need no check until they change."""

    def __init__(self) -> None:
        self._versions: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def add(self, x: Tensor) -> None:
        if _has_storage(x) and not x.is_inference():
            self._versions[x.untyped_storage()] = x._version

    def __contains__(self, x: Tensor) -> bool:
        if not self._versions or x is None or not _has_storage(x) or x.is_inference():
            return False
        return bool(self._versions.get(x.untyped_storage()) == x._version)
