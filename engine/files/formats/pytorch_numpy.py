"""Plain numpy scalars and arrays in a PyTorch checkpoint.

numpy's own unpickling trusts the file, even with pointers. So torch's restricted loader gets these
stand-ins under numpy's names, and they do nothing but view bytes as numbers or text.
"""

from __future__ import annotations

import pickle
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_ALLOWING = threading.Lock()  # torch keeps one list of allowed names for the whole process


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


def _no_bytes() -> bytes:
    return b""


_STAND_INS = [
    (_Dtype, "numpy.dtype"),
    (PickledArray, "numpy.ndarray"),
    (PickledArray, "numpy.core.multiarray._reconstruct"),
    (PickledArray, "numpy._core.multiarray._reconstruct"),
    (_scalar, "numpy.core.multiarray.scalar"),
    (_scalar, "numpy._core.multiarray.scalar"),
    (_no_bytes, "builtins.bytes"),  # how an empty array's data is pickled
]


@contextmanager
def allowing_plain_numpy(torch: Any) -> Iterator[None]:
    with _ALLOWING:
        # A caller who has allowed numpy's own types would get a mixture of the two.
        is_allowed = any(known is np.dtype for known in torch.serialization.get_safe_globals())
        with torch.serialization.safe_globals([] if is_allowed else _STAND_INS):
            yield
