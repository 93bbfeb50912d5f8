"""Reading a pickle without running it.

A pickle can reach code only by naming it. Here no name is ever imported: each gets one of our own
builders, which only keep what they are handed, or else an inert stand-in.
"""

from __future__ import annotations

import pickle
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from ....errors import FileError, NanscopeError
from ...limits import MAX_PICKLED_NAMES
from .numpy_values import NUMPY_STAND_INS
from .objects import StandIns, modern_name

ADVICE = (
    "if you trust the file, open it with torch.load(path, weights_only=False), "
    "torch.save its tensors alone, and scan that"
)
_EXTENSIONS = pickle.EXT1 + pickle.EXT2 + pickle.EXT4  # these fetch classes without naming them


def _bytearray(data: bytes | str = b"", encoding: str = "") -> bytes:
    """Also `codecs.encode`, which is how protocol 2 writes bytes. It takes no length to fill."""
    return data.encode("latin-1") if isinstance(data, str) else b"" + data


_CONTAINERS: dict[str, object] = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,
    "builtins.set": set,
    "builtins.complex": complex,
    "builtins.bytearray": _bytearray,
    "_codecs.encode": _bytearray,
    "torch.Size": tuple,
}


class InertUnpickler(pickle._Unpickler):
    """Python's own unpickler in Python: the one in C sizes its memo as the file tells it to."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        code: load for code, load in pickle._Unpickler.dispatch.items() if code not in _EXTENSIONS
    }
    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, file: Any, stand_ins: StandIns, builders: Callable[[str], object]) -> None:
        super().__init__(file, encoding="utf-8")
        self._stand_ins, self._builders = stand_ins, builders
        self._found: dict[str, object] = {}

    def find_class(self, module: str, name: str) -> object:
        name = modern_name(f"{module}.{name}")
        if name not in self._found:
            if len(self._found) >= MAX_PICKLED_NAMES:
                raise pickle.UnpicklingError("too many names")
            known = _CONTAINERS.get(name) or NUMPY_STAND_INS.get(name) or self._builders(name)
            self._found[name] = self._stand_ins.class_for(name) if known is None else known
        return self._found[name]

    def _load_build(self) -> None:
        # Our builders outlive this file, which must not change them.
        if callable(self.stack[-2]):
            raise pickle.UnpicklingError("state for a class or a function")
        super().load_build()  # type: ignore[misc]

    def _load_bytearray(self) -> None:
        # The original fills as much memory as the file asks for, and only then reads.
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray


@contextmanager
def unpickling(path: Path) -> Iterator[None]:
    """A pickle that uses a stand-in as only the real class could be used may raise anything."""
    try:
        yield
    except (NanscopeError, OSError):
        raise
    except EOFError as error:
        raise FileError(f"{path} is truncated or damaged: its pickle ends early") from error
    except Exception as error:
        raise FileError(
            f"{path} is a pickle that is damaged or holds more than tensors, "
            f"and is never run: {ADVICE}"
        ) from error
