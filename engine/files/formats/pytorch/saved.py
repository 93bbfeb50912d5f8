"""A tensor as torch.save describes it, with its values still on disk."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ....file_versions import FileVersion
from ...storage import Extent, Shape, Stream, ZipMember
from .objects import StandIns


@dataclass(frozen=True, slots=True)
class Place:
    """Where the bytes of one storage lie."""

    file: FileVersion
    offset: int
    nbytes: int
    big_endian: bool = False
    compressed: zipfile.ZipInfo | None = None


@dataclass(frozen=True, slots=True, eq=False)
class SavedStorage:
    """The bytes that one or more tensors view."""

    dtype: Any  # torch's
    start: int  # in bytes, for a view of another storage
    length: int  # in elements
    place: Callable[[], Place]  # in the format from before 1.6, it follows the pickle

    def __setstate__(self, state: object) -> None:
        raise TypeError("a storage has no state")

    def whole(self) -> Strided:
        return Strided(self, self.dtype, 0, (self.length,), (1,), None)


@dataclass(frozen=True, slots=True)
class Strided:
    """An ordinary tensor: a view of a storage."""

    storage: SavedStorage
    dtype: Any
    offset: int
    shape: Shape
    strides: Shape
    flags: dict[str, bool] | None  # whether it is to be conjugated or negated

    @property
    def reach(self) -> int:
        """How many elements lie between its first and its last."""
        steps = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((length - 1) * step for length, step in steps)

    @property
    def order(self) -> Literal["C", "F"] | None:
        """The order in which it is packed, if it is."""
        axes = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] != 1]
        for order, inward in (("C", axes[::-1]), ("F", axes)):
            lengths = [length for length, _ in inward]
            if all(step == math.prod(lengths[:at]) for at, (_, step) in enumerate(inward)):
                return "C" if order == "C" else "F"
        return None

    def stream(self, carrier: np.dtype[Any], order: Literal["C", "F"] = "C") -> Stream:
        """The elements within its reach. ValueError if those are not all in the storage."""
        numbers = (self.offset, self.storage.start, *self.shape, *self.strides)
        if any(type(number) is not int or number < 0 for number in numbers):
            raise ValueError("its shape or strides are damaged")
        place, width = self.storage.place(), self.dtype.itemsize
        start = self.storage.start + self.offset * width if self.reach else 0
        if start + self.reach * width > place.nbytes:
            raise ValueError("it reaches past the end of its storage, so the file is damaged")
        carrier = carrier.newbyteorder(">") if place.big_endian else carrier
        kind = (
            Extent
            if place.compressed is None
            else partial(ZipMember, info=place.compressed, header_bytes=start)
        )
        stream: Stream = kind(
            file=place.file, offset=place.offset + start, carrier=carrier, order=order
        )
        return stream

    def gathered(self, carrier: np.dtype[Any]) -> NDArray[Any]:
        """Its values, whatever its strides."""
        flat = self.stream(carrier).read((self.reach,))
        steps = [stride * carrier.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat, self.shape, steps, writeable=False)


@dataclass(frozen=True, slots=True)
class Rebuilt:
    """A sparse, quantised or nested tensor, which one of torch's builders makes of its parts."""

    builder: str  # its name in torch
    arguments: tuple[Any, ...]


class SavedTensor:
    """What a pickle gets in place of a tensor. `vars` holds the attributes that were set on it."""

    __slots__ = ("__dict__", "form")

    def __init__(self, form: Strided | Rebuilt) -> None:
        self.form = form

    def __setstate__(self, state: object) -> None:
        raise TypeError("a tensor gets its state from its builder")


QUANTISED, NESTED = "_rebuild_qtensor", "_rebuild_nested_tensor"
_REBUILT = (QUANTISED, NESTED, "_rebuild_sparse_tensor", "_rebuild_meta_tensor_no_storage")
JAGGED = "_rebuild_njt"
_JAGGED_MODULE = "torch.nested._internal.nested_tensor"
_JAGGED_STATE = ("_values", "_offsets", "_lengths", "_metadata_cache")  # repeats its arguments
_PLAIN_CLASSES = ("torch.Tensor", "torch.nn.parameter.Parameter")


class Builders:
    """What stands for each of torch's names in a checkpoint; None for one that we do not know."""

    def __init__(self, torch: Any, stand_ins: StandIns) -> None:
        self._torch, self._stand_ins = torch, stand_ins
        self._functions: dict[str, object] = {
            "torch._utils._rebuild_tensor": _typed_by_storage,
            "torch._utils._rebuild_tensor_v2": _typed_by_storage,
            "torch._utils._rebuild_tensor_v3": _strided,
            "torch._utils._rebuild_parameter": _first,
            "torch._utils._rebuild_device_tensor_from_cpu_tensor": _first,
            "torch._utils._rebuild_device_tensor_from_numpy": _first,
            "torch._utils._rebuild_parameter_with_state": lambda data, *rest: _with(data, rest[2]),
            "torch._tensor._rebuild_from_type_v2": self._of_class,
            f"{_JAGGED_MODULE}.{JAGGED}": _jagged,
            "torch.serialization._get_layout": self._layout,
            "torch.storage.UntypedStorage": torch.uint8,
            **{f"torch._utils.{name}": partial(_rebuilt, name) for name in _REBUILT},
        }

    def __call__(self, name: str) -> object:
        """A class of storage becomes its dtype."""
        module, _, last = name.rpartition(".")
        if module not in ("torch", "torch.cuda"):
            return self._functions.get(name)
        torch, found = self._torch, vars(self._torch).get(last)
        if isinstance(found, type) and last.endswith("Storage"):
            return torch.serialization.StorageType(last).dtype
        return found if isinstance(found, torch.dtype | torch.qscheme) else None

    def _layout(self, name: str) -> object:
        found = vars(self._torch)[name.removeprefix("torch.")]
        if not isinstance(found, self._torch.layout):
            raise TypeError("not a layout")
        return found

    def _of_class(self, build: Any, kind: Any, arguments: Any, state: Any) -> object:
        if kind.stands_for == f"{_JAGGED_MODULE}.NestedTensor":
            state = {key: item for key, item in state.items() if key not in _JAGGED_STATE}
        elif kind.stands_for not in _PLAIN_CLASSES:
            self._stand_ins.unread.add(kind.stands_for)
        return _with(build(*arguments), state)


def _strided(
    storage: SavedStorage, offset: int, shape: Shape, strides: Shape, *rest: Any
) -> SavedTensor:
    _, _, dtype, *flags = rest
    form = Strided(
        storage, dtype, offset, tuple(shape), tuple(strides), flags[0] if flags else None
    )
    return SavedTensor(form)


def _typed_by_storage(
    storage: SavedStorage, offset: int, shape: Shape, strides: Shape, *rest: Any
) -> SavedTensor:
    return _strided(storage, offset, shape, strides, None, None, storage.dtype, *rest[2:])


def _rebuilt(builder: str, *arguments: object) -> SavedTensor:
    return SavedTensor(Rebuilt(builder, arguments))


def _jagged(parts: dict[str, object]) -> SavedTensor:
    return _rebuilt(
        JAGGED, *(parts[key] for key in ("values", "offsets", "lengths", "_ragged_idx"))
    )


def _first(data: object, *rest: object) -> object:
    return data


def _with(tensor: object, state: Any) -> object:
    if callable(tensor):
        raise TypeError("state for a class or a function")
    for attributes in state if isinstance(state, tuple) else (state,):  # a second holds the slots
        vars(tensor).update(attributes or {})
    return tensor
