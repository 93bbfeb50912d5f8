"""Receiving files from a browser, piece by piece, straight to disk."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nanscope import limits
from nanscope.engine.errors import FileError
from nanscope.engine.reports import printable


class Upload:
    """Files of announced names and sizes. They take their names in `folder` once all are whole.

    All of a tab's uploads share the folder, so that a model finds data that came before it.
    """

    def __init__(self, folder: Path, files: Sequence[tuple[str, int]]) -> None:
        _check_room(folder, files)
        self._targets = [folder / _plain_name(name) for name, _ in files]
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
        with self._storing():
            for part, target in zip(self._parts, self._targets, strict=True):
                part.replace(target)  # an older file of that name may still be mapped in memory
        return self._targets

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
    held = sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
    if held + size > limits.UPLOAD_BYTES:
        raise FileError(
            f"one browser tab may upload {limits.UPLOAD_BYTES / 2**30:g} GiB in all, and this "
            f"would make {(held + size) / 2**30:.1f} GiB: open the file by its path"
        )
    if size + limits.DISK_RESERVE_BYTES > shutil.disk_usage(folder).free:
        raise FileError("the server's temporary folder has no room for this upload")
