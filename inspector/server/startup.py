"""What a server was started with, and so what each of its visitors begins with."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from nanscope.engine.access import ANY_FILE, NO_FILE, AccessPolicy, PathLike, named_path
from nanscope.engine.errors import FileError, UsageError

from ..workspace.state import Workspace


@dataclass(frozen=True, slots=True)
class Startup:
    """The files that each visitor starts with, and those that they may open."""

    files: tuple[Path, ...]
    inputs: tuple[Path, ...]
    root: Path | None
    policy: AccessPolicy

    @classmethod
    def of(
        cls,
        files: Iterable[PathLike],
        *,
        inputs: Iterable[PathLike] = (),
        root: PathLike | None = None,
        trusted: bool = False,
    ) -> Self:
        """Check the arguments. Only a `trusted` visitor, with no `root`, may open any file."""
        named, sets = _absolute(files), _absolute(inputs)
        roots = _absolute([] if root is None else [root])
        if roots and not roots[0].is_dir():
            raise FileError(f"--root {root} is not a folder")
        policy = ANY_FILE if trusted and not roots else NO_FILE.also(*named, *sets, *roots)
        return cls(named, sets, roots[0] if roots else None, policy)

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        """Read what follows `--args` in `panel serve`."""
        parser = _Parser(allow_abbrev=False, add_help=False)
        parser.add_argument("files", nargs="*")
        parser.add_argument("--inputs", action="append", default=[])
        parser.add_argument("--root")
        given = parser.parse_intermixed_args(arguments)
        return cls.of(given.files, inputs=given.inputs, root=given.root)

    def workspace(self) -> Workspace:
        workspace = Workspace(self.policy, root=self.root)
        workspace.open(self.files, self.inputs)
        return workspace


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}: --args takes FILE…, --inputs FILE and --root DIR")


def _absolute(paths: Iterable[PathLike]) -> tuple[Path, ...]:
    return tuple(named_path(path).absolute() for path in paths)
