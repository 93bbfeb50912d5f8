"""Reading one version of a file, which another program may be writing, replacing or deleting."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from .errors import FileChangedError

# A map holds a file descriptor, which thousands of small files would exhaust.
_MAP_FROM_BYTES = 4 << 20
# A larger copy goes to a temporary file, so that it cannot use up the machine's memory.
MAX_COPY_IN_MEMORY = 1 << 30

_may_map = False
_recorded: ContextVar[dict[FileVersion, None] | None] = ContextVar("recorded", default=None)


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    touched: int  # ctime, which shows a write even if the writer puts the old mtime back

    @classmethod
    def of(cls, file: Path | int) -> _Stamp | None:
        try:
            status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True, slots=True)
class FileVersion:
    """A file as it was at one moment. A read gives those bytes, or a `FileChangedError`."""

    path: Path = field(compare=False)  # as the user spelled it
    absolute: Path
    _stamp: _Stamp | None  # None if there was no such file
    _spare: list[BufferedReader] = field(default_factory=list, compare=False, repr=False)
    _maps: list[memoryview] = field(default_factory=list, compare=False, repr=False)

    @classmethod
    def of(cls, path: Path) -> FileVersion:
        """The file as it is now."""
        version = cls(path, path.absolute(), _Stamp.of(path))
        if (recorded := _recorded.get()) is not None:
            recorded[version] = None
        return version

    def __reduce__(self) -> tuple[Any, ...]:
        return FileVersion, (self.path, self.absolute, self._stamp)

    @property
    def size(self) -> int:
        return self._stamp.size if self._stamp else 0

    @property
    def is_current(self) -> bool:
        return _Stamp.of(self.absolute) == self._stamp

    def check(self) -> None:
        """Raise unless the path still leads to this version."""
        if not self.is_current:
            raise self.changed()

    def check_intact(self) -> None:
        """Raise if it was written to. A map of it outlasts only its replacement or deletion."""
        now, then = _Stamp.of(self.absolute), self._stamp
        if now and then and now.inode == then.inode and now[:3] != then[:3]:
            raise self.changed()

    def changed(self) -> FileChangedError:
        now, then, how = _Stamp.of(self.absolute), self._stamp, "rewritten"
        if now is None:
            how = "deleted or moved"
        elif then is None or now.inode != then.inode:
            how = "replaced"
        elif now.size < then.size:
            how = "cut short"
        return FileChangedError(
            f"{self.path} changed after it was opened (it was {how}): open it again"
        )

    @contextmanager
    def held(self, readers: int) -> Iterator[None]:
        """Keep the file open for so many readers, who then outlast its replacement or deletion."""
        with ExitStack() as stack:
            stack.callback(self._spare.clear)
            self._spare.extend([stack.enter_context(self._opened()) for _ in range(readers)])
            yield

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        """The file, at its start. A change is raised at the end, in place of any other error."""
        with ExitStack() as stack:
            try:
                file = self._spare.pop()
                stack.callback(self._spare.append, file)
                file.seek(0)
            except IndexError:
                file = stack.enter_context(self._opened())
            try:
                yield file
            except Exception:
                self.verify(file)
                raise
            self.verify(file)

    def verify(self, file: BufferedReader) -> None:
        """Raise if what has been read from the open file may not be this version."""
        now, then = _Stamp.of(file.fileno()), self._stamp
        if now == then:
            return
        assert now is not None
        # Losing its name moves a file's ctime too, and leaves its bytes alone.
        named = _Stamp.of(self.absolute)
        lost_its_name = named is None or named.inode != now.inode
        if then is None or now[:3] != then[:3] or not (lost_its_name or self.is_current):
            raise self.changed()

    def read(self, offset: int, length: int) -> memoryview:
        """Some of the bytes: a copy, which no later change can reach, unless `allow_maps`."""
        if self._maps and self.is_current:
            return self._maps[0][offset : offset + length]
        with self.open() as file:
            if _may_map and self.size >= _MAP_FROM_BYTES:
                if not self._maps:
                    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                    self._maps.append(memoryview(mapped))
                return self._maps[0][offset : offset + length]
            if offset + length > self.size:
                raise EOFError("it ends early")
            copy = allocate(length)
            file.seek(offset)
            if file.readinto(copy) != length:
                raise self.changed()
            return copy

    def _opened(self) -> BufferedReader:
        if self._stamp is not None:
            self.check()
        return self.absolute.open("rb")


def allow_maps() -> None:
    """For a process that may die: touching a map of a file that has shrunk raises SIGBUS."""
    global _may_map
    _may_map = True


def allocate(nbytes: int) -> memoryview:
    """Writable zeros. A great many lie in a file that has no name, so nobody can shrink it."""
    if nbytes <= MAX_COPY_IN_MEMORY:
        return memoryview(bytearray(nbytes))
    with tempfile.TemporaryFile() as file:
        # Written out, so that a full disk is an error now and not a fault in the map later.
        zeros = bytes(1 << 20)
        file.writelines(zeros for _ in range(0, nbytes, len(zeros)))
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), nbytes))


def check_all(versions: Iterable[FileVersion]) -> None:
    for version in versions:
        version.check()


@contextmanager
def recording() -> Iterator[dict[FileVersion, None]]:
    """Collect every version that this thread opens. An outer recording does not see them."""
    versions: dict[FileVersion, None] = {}
    token = _recorded.set(versions)
    try:
        yield versions
    finally:
        _recorded.reset(token)
