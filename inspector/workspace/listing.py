"""The files under a server's root, to suggest to a visitor who cannot see its disk."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nanscope.engine.access import AccessPolicy
from nanscope.engine.errors import FileError
from nanscope.engine.files.identifying import TENSOR_SUFFIXES

_MOST_SUGGESTED = 200
_MOST_VISITED = 2000  # so that a huge root does not hold up the page


def files_under(root: Path, policy: AccessPolicy) -> list[str]:
    """Paths from the root, of the shallowest files that look like tensors or models."""
    found = []
    for path in islice(_shallowest_first(root), _MOST_VISITED):
        if path.suffix.lower() in TENSOR_SUFFIXES:
            with suppress(FileError):
                found.append(policy.check(path).relative_to(root).as_posix())
    return sorted(name for name in found[:_MOST_SUGGESTED] if name.isprintable())


def _shallowest_first(root: Path) -> Iterator[Path]:
    folders = deque([root])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    yield Path(entry)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(Path(entry))
