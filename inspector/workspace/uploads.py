"""Receiving files from a browser, piece by piece, straight to disk."""

from __future__ import annotations

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from nanscope.engine.access import PRIVATE_PREFIX
from nanscope.engine.errors import FileError
from nanscope.engine.files.reading import is_onnx_model
from nanscope.engine.wording import printable

from . import limits
from .scratch import temporary_folder

_PREFIX = "upload-"


class Upload:
    """Files of announced names and sizes, which get a folder of their own once all are whole.

    So a file that is open never changes, though a later one may have its name.
    """

    def __init__(self, folder: Path, files: Sequence[tuple[str, int]]) -> None:
        _check_room(folder, files)
        self._folder = folder
        self._names = [_plain_name(name) for name, _ in files]
        self._missing = [size for _, size in files]
        self._parts = [folder / f".part-{secrets.token_hex(8)}" for _ in files]
        with self._storing():
            for part in self._parts:
                part.touch()

    def append(self, index: int, data: bytes) -> None:
        if not 0 <= index < len(self._parts) or len(data) > self._missing[index]:
            raise FileError("the upload is larger than it was said to be")
        self._missing[index] -= len(data)
        with self._storing(), self._parts[index].open("ab") as part:
            part.write(data)

    def finish(self) -> list[Path]:
        if any(self._missing):
            raise FileError("the upload was cut short: try again")
        number = len(list(self._folder.glob(f"{_PREFIX}*")))
        home = self._folder / f"{_PREFIX}{number + 1}"
        with self._storing():
            home.mkdir()
            try:
                for part, name in zip(self._parts, self._names, strict=True):
                    part.replace(home / name)
            except OSError:
                shutil.rmtree(home)
                raise
        for loose in _loose_files(self._folder / f"{_PREFIX}{number}"):
            with suppress(OSError):  # above all, when this upload has a file of that name
                (home / loose.name).hardlink_to(loose)
        return [home / name for name in self._names]

    def discard(self) -> None:
        for part in self._parts:
            part.unlink(missing_ok=True)

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard()
            raise FileError(f"cannot store the upload: {error.strerror}") from error


def without_upload_folders(text: str) -> str:
    """The text with each upload by its name alone: where the server keeps it would only confuse."""
    if PRIVATE_PREFIX not in text:
        return text
    start = re.escape(str(temporary_folder() / PRIVATE_PREFIX))
    return re.sub(rf"{start}[0-9a-f]+[/\\]{_PREFIX}\d+[/\\]", "", text)


def _loose_files(earlier: Path) -> list[Path]:
    """Data and shards that still wait for their model or index, and so pass to the next upload."""
    files = list(earlier.glob("*"))
    return [] if any(path.suffix == ".json" or is_onnx_model(path) for path in files) else files


def _plain_name(name: str) -> str:
    plain = printable(name.replace("\\", "/").rpartition("/")[2])
    if plain in ("", ".", "..") or os.path.splitdrive(plain)[0]:
        raise FileError(f"{name!r} cannot be the name of a file")
    return plain


def _check_room(folder: Path, files: Sequence[tuple[str, int]]) -> None:
    if len(files) > limits.UPLOAD_FILES:
        raise FileError(f"upload at most {limits.UPLOAD_FILES:,} files at a time")
    if any(size < 0 for _, size in files):
        raise FileError("a file cannot have a negative size")
    if len({_plain_name(name) for name, _ in files}) < len(files):
        raise FileError("two of these files have the same name: rename one")
    size = sum(size for _, size in files)
    stored = (path.stat() for path in folder.rglob("*") if path.is_file())
    held = sum({each.st_ino: each.st_size for each in stored}.values())  # a link takes no room
    if held + size > limits.UPLOAD_BYTES:
        raise FileError(
            f"one browser tab may upload {limits.UPLOAD_BYTES / 2**30:g} GiB in all, and this "
            f"would make {(held + size) / 2**30:.1f} GiB: open the file by its path"
        )
    if size + limits.DISK_RESERVE_BYTES > shutil.disk_usage(folder).free:
        raise FileError("the server's temporary folder has no room for this upload")
