"""Plain numpy scalars and arrays in a PyTorch checkpoint.

numpy's own unpickling trusts the file, even with pointers. So our unpickler gets these
stand-ins under numpy's names, and they do nothing but view bytes as numbers or text.
"""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable
from typing import Any

import numpy as np


class _Dtype:
    def __init__(self, code: str, *flags: object) -> None:
        if not re.fullmatch(r"[biufcSU]\d+", code):
            raise pickle.UnpicklingError("a numpy array of objects or records")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class PickledArray:
    def __init__(self, *placeholders: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, is_fortran, data = state
        flat = np.frombuffer(data, kind.dtype)
        self.values = flat.reshape(shape, order="F" if is_fortran else "C")


def _scalar(kind: _Dtype, data: bytes) -> object:
    return np.frombuffer(data, kind.dtype)[0] if data else ""


def _from_buffer(data: bytes, kind: _Dtype, shape: Any, order: Any, axes: Any = None) -> object:
    """Protocol 5's way. `axes` gives the order of an array that is packed in neither usual one."""
    flat = np.frombuffer(data, kind.dtype)
    array = PickledArray()
    array.values = flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)
    return array


def _no_bytes() -> bytes:
    return b""


NUMPY_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": PickledArray,
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy._core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "builtins.bytes": _no_bytes,  # how an empty array's data is pickled
}
