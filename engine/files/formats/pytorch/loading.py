"""From a checkpoint's bytes to Python values, through torch's restricted loader alone."""

from __future__ import annotations

import pickle
import re
import threading
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from io import BufferedReader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ....errors import FileError
from ....wording import first_line, some
from ...failures import reading
from ...storage import open_member
from ...tensor import Problem
from ..npz import members
from .numpy_values import NUMPY_STAND_INS
from .objects import StandIns, names_in

_LEGACY_START = b"\x80"
_LEGACY_PICKLES = 4  # a magic number, a version and a description of the machine come first
_ALLOWING = threading.Lock()  # torch keeps one list of allowed names for the whole process
_ADVICE = (
    "if you trust the file, open it with torch.load(path, weights_only=False), "
    "torch.save its tensors alone, and scan that"
)


class Checkpoint:
    """A file that torch.save wrote. Its container is tested before torch is imported."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            start = file.read(2)
        self._is_legacy = start.startswith(_LEGACY_START)
        if not self._is_legacy and start != b"PK":
            raise FileError(f"{path} is damaged, or is not a PyTorch checkpoint")
        listed = [] if self._is_legacy else list(members(path))
        if any(info.filename.endswith("/constants.pkl") for info, _ in listed):
            raise FileError(
                f"{path} is a TorchScript program, whose pickle is never run: "
                "save its state_dict() instead"
            )
        self._pickles = [(info, at) for info, at in listed if info.filename.endswith("/data.pkl")]
        self._test_checksums()
        # torch would map the compressed bytes of a repacked file and take them for values.
        self._is_mappable = {info.compress_type for info, _ in listed} == {zipfile.ZIP_STORED}
        self.torch: Any = _import_torch(path)
        self._stand_ins = StandIns()

    def load(self) -> tuple[list[object], list[Problem]]:
        """Each saved object; in the format from before 1.6, several may follow one another."""
        path, messages = self._path, []
        with path.open("rb") as file:
            saved = [self._next(file)]
            try:
                while self._is_legacy and (following := file.peek(1)):
                    if not following.startswith(_LEGACY_START):
                        raise FileError(f"{path} is damaged: other data follows its checkpoint")
                    with reading(path):
                        saved.append(self._next(file))
            except FileError as error:
                messages.append(str(error))
        if unread := self._stand_ins.unread:
            messages.append(
                f"{path} is a pickle that calls {some(sorted(unread), 1)}, and is never run, "
                f"so only the plain tensors and numbers in it were checked: {_ADVICE}"
            )
        return saved, [Problem(path, message) for message in messages]

    def _test_checksums(self) -> None:
        """torch tests none."""
        for info, offset in self._pickles:
            if info.CRC:
                with open_member(self._path, info, offset) as member:
                    while member.read(1 << 20):
                        pass

    def _next(self, file: BufferedReader) -> object:
        start = file.tell()
        try:
            return self._unpickle(file, {})
        except pickle.UnpicklingError as error:
            # Listing the names takes as long as loading, so only a refused file pays for it.
            file.seek(start)
            stand_ins = self._stand_ins.for_names(self._names(file))
            file.seek(start)
            with suppress(Exception):  # torch may raise anything at a stand-in that it cannot use
                return self._unpickle(file, stand_ins)
            wanted = re.search(r"GLOBAL (\S+)", str(error))
            found = f"calls {wanted[1]}" if wanted else "is damaged or holds more than tensors"
            raise FileError(
                f"{self._path} is a pickle that {found}, and is never run: {_ADVICE}"
            ) from error
        except (EOFError, RuntimeError) as error:
            raise FileError(f"{self._path} is truncated or damaged: {first_line(error)}") from error

    def _names(self, file: BufferedReader) -> set[str]:
        if self._is_legacy:
            return names_in(file, count=_LEGACY_PICKLES)
        with open_member(self._path, *self._pickles[0]) as member:
            return names_in(member)

    def _unpickle(self, file: BufferedReader, stand_ins: Mapping[str, object]) -> object:
        torch, source = self.torch, file if self._is_legacy else self._path
        with torch.sparse.check_sparse_tensor_invariants(), _allowing(torch, stand_ins):
            return torch.load(source, map_location="cpu", weights_only=True, mmap=self._is_mappable)


def _import_torch(path: Path) -> ModuleType:
    try:
        return import_module("torch")
    except ImportError as error:
        raise FileError(
            f"{path} is a PyTorch pickle, which needs torch's safe loader: "
            "pip install 'nanscope[torch]'"
        ) from error


@contextmanager
def _allowing(torch: Any, stand_ins: Mapping[str, object]) -> Iterator[None]:
    with _ALLOWING:
        allowed = torch.serialization.get_safe_globals()
        # What the caller has allowed stays theirs, and numpy's own types do not mix with ours.
        taken = set(map(_name_of, allowed))
        if any(known is np.dtype for known in allowed):
            taken |= NUMPY_STAND_INS.keys()
        offered = {**stand_ins, **NUMPY_STAND_INS}
        with torch.serialization.safe_globals(
            [(stand_in, name) for name, stand_in in offered.items() if name not in taken]
        ):
            yield


def _name_of(known: Any) -> str:
    return known[1] if isinstance(known, tuple) else f"{known.__module__}.{known.__qualname__}"
