"""Changes to other libraries that last as long as a watch, and are then undone."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextmanager
def wrapped(owner: object, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replace a function of a class or module by `wrap(function)`."""
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def on_assignment(owner: type, name: str, callback: Callable[[Any], None]) -> Iterator[None]:
    """Call back with each instance whose property `name`, which may be inherited, has been set."""
    original, is_own = getattr(owner, name), name in vars(owner)

    def assign(instance: object, value: object) -> None:
        __tracebackhide__ = True
        original.__set__(instance, value)
        callback(instance)

    setattr(owner, name, property(original.__get__, assign))
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)


@contextmanager
def on_import(name: str, callback: Callable[[], None]) -> Iterator[None]:
    """Call back once a package is loaded, which may be now.

    Importing it ourselves would be slow, and would come before the program sets its environment.
    """
    if sys.modules.get(name) is not None:
        callback()
        yield
        return
    finder = _Finder(name, callback)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        finder.is_idle = True
        with suppress(ValueError):
            sys.meta_path.remove(finder)


class _Finder:
    """Finds one package as usual, and adds a callback to its loading."""

    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name, self._callback = name, callback
        self.is_idle = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self.is_idle:
            return None
        self.is_idle = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_idle = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_tell(module: ModuleType) -> None:
                del loader.exec_module
                load(module)
                if not self.is_idle:
                    self.is_idle = True
                    self._callback()

            loader.exec_module = load_and_tell
        return spec
