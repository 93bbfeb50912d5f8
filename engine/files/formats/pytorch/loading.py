"""From the bytes that torch.save wrote to Python values, in which the tensors are not read yet."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import partial
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED

from ....errors import FileChangedError, FileError
from ....file_versions import FileVersion
from ....wording import first_line, some
from ...failures import import_extra, truncated
from ...storage import check_unpacked, open_member
from ...tensor import Problem
from ...window import Window
from ..npz import members
from .objects import StandIns
from .saved import Builders, Place, SavedStorage
from .unpickling import ADVICE, InertUnpickler, unpickling

_LEGACY_STARTS = (b"\x80", b"L")  # a pickle's, under the newer protocols and under the first
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_COUNT_BYTES = 8


class Checkpoint:
    """What torch.save wrote, as a file or a part of one.

    torch.load would map the file, and so kill the process if it shrinks, or else read it whole.
    """

    def __init__(self, version: FileVersion, start: int = 0, length: int | None = None) -> None:
        self._version, self._path, self._start = version, version.path, start
        self._end = version.size if length is None else start + length
        if self._end > version.size:
            raise truncated(self._path, self._end, version.size)
        with version.open() as file:
            file.seek(start)
            head = file.read(2)
        self._is_legacy = head.startswith(_LEGACY_STARTS)
        if not self._is_legacy and head != b"PK":
            raise FileError(f"{self._path} is damaged, or is not a PyTorch checkpoint")
        listed = [] if self._is_legacy else members(version, start, length)
        self._members = {info.filename.partition("/")[2]: (info, at) for info, at in listed}
        if "constants.pkl" in self._members:
            raise FileError(
                f"{self._path} is a TorchScript program, whose pickle is never run: "
                "save its state_dict() instead"
            )
        # The container is tested first, since torch takes seconds to import.
        self.torch: Any = import_extra("torch", "torch", f"{self._path} is a PyTorch pickle")
        self._stand_ins = StandIns()

    def load(self) -> tuple[list[object], list[Problem]]:
        """Each saved object; in the format from before 1.6, several may follow one another."""
        path, messages = self._path, list[str]()
        saved = self._load_legacy(messages) if self._is_legacy else [self._load_zip()]
        if unread := self._stand_ins.unread:
            messages.append(
                f"{path} is a pickle that calls {some(sorted(unread), 1)}, and is never run, "
                f"so only the plain tensors and numbers in it were checked: {ADVICE}"
            )
        return saved, [Problem(path, message) for message in messages]

    def _load_zip(self) -> object:
        # A zip that torch cannot open is no checkpoint, whatever can still be read of it.
        with self._version.open() as file:
            try:
                self.torch.PyTorchFileReader(Window(file, self._start, self._end - self._start))
            except RuntimeError as error:
                cause = first_line(error).partition(". ")[0]
                raise FileError(f"{self._path} is truncated or damaged: {cause}") from error
        order = self._record("byteorder") if "byteorder" in self._members else b"little"
        if order not in (b"little", b"big"):
            raise FileError(f"{self._path} is damaged: it names no byte order")

        def place(key: str, nbytes: int) -> Place:
            if f"data/{key}" not in self._members:
                raise ValueError("its storage is missing, so the file is damaged")
            info, offset = self._members[f"data/{key}"]
            if info.compress_type == ZIP_STORED and info.compress_size >= nbytes:
                return Place(self._version, offset, nbytes, order == b"big")
            if info.compress_type == ZIP_DEFLATED and info.file_size >= nbytes:
                return Place(self._version, offset, nbytes, order == b"big", info)
            raise ValueError("its storage is too short, or is compressed in an odd way")

        return self._unpickle(io.BytesIO(self._record("data.pkl")), place, {})

    def _record(self, name: str) -> bytes:
        if name not in self._members:
            raise FileError(f"{self._path} is damaged, or is not a checkpoint: it has no {name}")
        info, offset = self._members[name]
        check_unpacked(info.file_size, f"{self._path}: {name}")
        info.CRC = info.CRC or None  # type: ignore[assignment]  # torch can be told to write none
        with open_member(self._version, info, offset) as member:
            return member.read()

    def _load_legacy(self, messages: list[str]) -> list[object]:
        with self._version.open() as file:
            file.seek(self._start)
            saved = [self._next_legacy(file)]
            try:
                while file.tell() < self._end:
                    if not file.peek(1).startswith(_LEGACY_STARTS):
                        raise FileError(
                            f"{self._path} is damaged: other data follows its checkpoint"
                        )
                    saved.append(self._next_legacy(file))
            except FileChangedError:
                raise
            except FileError as error:
                messages.append(str(error))
        return saved

    def _next_legacy(self, file: io.BufferedReader) -> object:
        """Five pickles, and then each storage after its number of elements."""
        widths: dict[str, int] = {}
        places: dict[str, Place] = {}

        def place(key: str, nbytes: int) -> Place:
            if key not in places or places[key].nbytes != nbytes:
                raise ValueError(
                    "its storage is missing or of another size, so the file is damaged"
                )
            return places[key]

        pickles = (self._unpickle(file, place, widths) for _ in range(5))
        if next(pickles) != _LEGACY_MAGIC:
            raise FileError(f"{self._path} is damaged, or is not a PyTorch checkpoint")
        _, _, saved, keys = pickles
        with unpickling(self._path):
            for key in keys:
                nbytes = int.from_bytes(file.read(_COUNT_BYTES), "little") * widths[key]
                if (end := file.tell() + nbytes) > self._end:
                    raise truncated(self._path, end, self._end)
                places[key] = Place(self._version, file.tell(), nbytes)
                file.seek(end)
        return saved

    def _unpickle(
        self, file: Any, place: Callable[[str, int], Place], widths: dict[str, int]
    ) -> Any:
        """`widths` is told the bytes in an element of each storage."""

        def persistent_load(reference: Any) -> object:
            if reference[0] == "module":  # a class, with its source text
                return reference[1]
            _, dtype, key, _, length, *view = reference
            widths.setdefault(key, width := dtype.itemsize)
            find = partial(place, key, length * width)
            _, start, length = view[0] if view and view[0] else (None, 0, length)
            return SavedStorage(dtype, start * width, length, find)

        unpickler = InertUnpickler(file, self._stand_ins, Builders(self.torch, self._stand_ins))
        unpickler.persistent_load = persistent_load  # type: ignore[assignment, method-assign]
        with unpickling(self._path):
            return unpickler.load()
