"""The rule that no result stands beside settings that did not make it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from nanscope.engine.reports.base import Report

from .commands import typed_dims
from .state import Tab, Workspace

R = TypeVar("R", bound=Report)


class Result(Generic[R]):
    """A report, which is dropped as soon as any setting of its command is assigned.

    The settings are the parameters of `make_command`, by name, and it is given nothing else. So a
    setting cannot reach a command without being followed.
    """

    def __init__(self, workspace: Workspace, make_command: Callable[..., Any]) -> None:
        self.report: R | None = None
        self.settings = tuple(inspect.signature(make_command).parameters)
        self._workspace, self._make_command = workspace, make_command

    def command(self) -> Any:
        """What the settings ask for now. Raises while one of them is mistyped."""
        typed_dims(self._workspace.mistyped_dims)
        return self._make_command(*(getattr(self._workspace, name) for name in self.settings))

    def follow(
        self, tab: Tab, on_drop: Callable[[], None], renew: Callable[[], None], *also: str
    ) -> None:
        """After a change, call `on_drop` at once, and `renew` as soon as `tab` is showing."""

        def drop() -> None:
            self.report = None
            on_drop()

        self._workspace.follow(
            tab, renew, *self.settings, "mistyped_dims", "reopened", *also, stale=drop
        )
