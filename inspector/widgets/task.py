"""Slow work off the UI thread, where only the newest request may draw."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import panel as pn
import param
from panel.custom import JSComponent

from nanscope.engine.errors import CancelledError, FileChangedError, NanscopeError
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.sets import SetsReport
from nanscope.engine.reports.tensors import Fetched

from ..markup.elements import Tone, for_page, notice
from ..markup.resources import script
from ..workspace.state import Workspace
from ..workspace.work import Request
from .component import Component
from .layout import stack
from .text import Text

T = TypeVar("T")

_log = logging.getLogger("nanscope")
_CANCELLED = "Cancelled."
_SLOW_SECONDS = 0.3  # quicker work shows no progress, which would only make the page jump


class ProgressBar(JSComponent):
    text = param.String()
    fraction = param.Number(default=None, allow_None=True)

    _esm = script("progress")


class Task(Component, param.Parameterized):
    """A runner of slow work, which shows its progress, a button to cancel it, and its error."""

    busy = param.Boolean()
    error = param.String(doc="Why the last work failed, if it did.")

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._request: Request | None = None
        self._progress = ProgressBar(visible=False, sizing_mode="stretch_width", margin=0)
        self._progress.on_msg(lambda _: self.cancel())
        self._notice = Text()
        self._layout = stack(self._progress, self._notice, visible=False)

    def start(
        self,
        work: Callable[[Request], T],
        then: Callable[[T], None],
        *,
        label: str,
        failed: Callable[[], None] | None = None,
    ) -> None:
        """Run `work` on a thread, then `then` or `failed` here, unless newer work has begun."""
        self.cancel()
        dispatch = self._workspace.dispatch or (lambda callback: callback())

        def moved(text: str, fraction: float | None) -> None:
            dispatch(partial(self._move, request, f"{label}: {text}" if text else label, fraction))

        slow = threading.Timer(_SLOW_SECONDS, moved, ["", None])

        def run() -> None:
            try:
                outcome = partial(then, work(request))
            except Exception as error:
                outcome = partial(self._fail_with, error, self._explain(error), failed)
            slow.cancel()
            dispatch(partial(self._finish, request, outcome, failed))

        self._request = request = Request(self._workspace.runner, moved)
        self._show(busy=True)
        if self._workspace.dispatch is None:
            run()
        else:
            slow.start()
            threading.Thread(target=run, name=f"nanscope: {label}", daemon=True).start()

    def call(
        self,
        task: Callable[[], T],
        then: Callable[[T], None],
        *,
        label: str,
        failed: Callable[[], None] | None = None,
    ) -> None:
        """`start`, for a task that runs in the worker process."""
        self.start(lambda request: request.call(task), then, label=label, failed=failed)

    def refuse(self, reason: str) -> None:
        """Show why no work can be started."""
        self.reset()
        self._show(busy=False, error=reason)

    def outdate(self, change: FileChangedError) -> None:
        """Say that a file has changed, and offer to open it again."""
        self.refuse(str(change))
        self._layout.append(self.reopen)

    @property
    def was_cancelled(self) -> bool:
        return bool(self.error == _CANCELLED)

    def fetch(
        self,
        report: SetsReport[Any],
        address: Address,
        set_index: int,
        then: Callable[[list[Fetched]], None],
        failed: Callable[[], None] | None = None,
    ) -> None:
        """Get the tensors at an address from a report's source."""
        if report.source is not None:
            task = partial(report.source.tensors, address, set_index)
            self.call(task, then, label="Fetching the tensors", failed=failed)

    def cancel(self) -> None:
        if self._request is not None:
            self._request.cancel()

    def reset(self) -> None:
        """Forget the running work and the last error, without a word."""
        self.cancel()
        self._request = None
        self._show(busy=False)

    def _move(self, request: Request, text: str, fraction: float | None) -> None:
        if request is self._request:
            self._progress.param.update(text=for_page(text), fraction=fraction, visible=True)
            self._layout.visible = True

    def _finish(
        self, request: Request, outcome: Callable[[], Any], failed: Callable[[], None] | None
    ) -> None:
        if request is not self._request:
            return
        self._request = None
        self._show(busy=False)
        try:
            if request.cancelled:
                self._fail(_CANCELLED, failed, Tone.MUTED)
            else:
                outcome()
        except Exception as error:
            self._fail_with(error, self._explain(error), failed)

    def _fail_with(self, error: Exception, message: str, failed: Callable[[], None] | None) -> None:
        self._fail(message, None)
        if isinstance(error, FileChangedError):
            self._layout.append(self.reopen)
        if failed is not None:
            failed()
        self._workspace.check_files()  # which may be why it failed

    @property
    def file_changed(self) -> bool:
        """Whether that is why the last work failed, so that opening it again is on offer."""
        return len(self._layout) > 2

    @cached_property
    def reopen(self) -> pn.widgets.Button:
        """What is offered when a file has changed."""
        return pn.widgets.Button(label="Open it again", margin=0, on_click=lambda _: self._reopen())

    def _reopen(self) -> None:
        self.reset()
        self._workspace.reopened += 1

    def _fail(self, message: str, failed: Callable[[], None] | None, tone: Tone = Tone.BAD) -> None:
        self._show(busy=False, error=message, tone=tone)
        if failed is not None:
            failed()

    def _show(self, *, busy: bool, error: str = "", tone: Tone = Tone.BAD) -> None:
        self._progress.visible = busy and self._progress.visible
        if self.file_changed:
            self._layout.pop(-1)
        self._notice.object = notice(error, tone) if error else ""
        self._layout.visible = self._progress.visible or bool(error)
        self.param.update(busy=busy, error=error)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, NanscopeError):
            return _CANCELLED if isinstance(error, CancelledError) else str(error)
        if isinstance(error, MemoryError):
            return "There is not enough memory for this."
        if self._workspace.dispatch is None:
            raise error  # inline, the caller can see the traceback
        _log.error("unexpected error", exc_info=error)
        return f"nanscope met an unexpected {type(error).__name__}: see the server's log."
