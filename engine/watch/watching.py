"""The context manager behind `ns.watch` and `nanscope watch`."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from ..errors import UsageError
from ..wording import first_line
from .patches import on_import
from .report import WatchReport, report_of
from .results import Watched
from .sessions import SessionWatcher
from .torch_support import UnsupportedTorchError, needing_private_parts

if TYPE_CHECKING:
    from .pytorch.watcher import TorchWatcher

_running: weakref.WeakSet[Watch] = weakref.WeakSet()


def check_model(model: object) -> None:
    if not isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())):
        raise UsageError(f"the model must be a torch.nn.Module, not {type(model).__name__}")


class Watch:
    """Watches PyTorch and onnxruntime from `__enter__` until the first harmful NaN or Inf."""

    def __init__(
        self,
        model: Any = None,
        *,
        stop: Callable[[WatchReport], BaseException] | None = WatchReport.error,
        from_step: int = 0,
        steps_before: int = 0,
    ) -> None:
        """`stop` makes the exception. `steps_before` is the number of the first step to run."""
        if model is not None:
            check_model(model)
        if not isinstance(from_step, int) or from_step < 0:
            raise UsageError(f"the step to start from is a whole number from 0, not {from_step!r}")
        self._model, self._stop = model, stop
        self._from_step, self._steps_before = from_step, steps_before
        self._stack: ExitStack | None = None
        self._reset()

    def _reset(self) -> None:
        self._report: WatchReport | None = None
        self._has_raised = False
        self._thread = threading.get_ident()
        self._gap: str | None = None
        self._torch: TorchWatcher | None = None
        self._sessions = SessionWatcher(self._from_step, self._session_harmed)

    @property
    def report(self) -> WatchReport:
        """The harm, once there is any; until the block ends, what has been seen so far."""
        if self._report is None and self._torch is not None:
            self._torch.catch_up()
        return self._so_far(None) if self._report is None else self._report

    def __enter__(self) -> Self:
        if self._stack is not None:
            raise UsageError("this watch is running already")
        self._reset()
        with ExitStack() as stack:
            libraries = stack.enter_context(ExitStack())
            stack.enter_context(on_import("onnxruntime", lambda: self._sessions.attach(libraries)))
            stack.enter_context(on_import("torch", lambda: self._attach_torch(libraries)))
            self._stack = stack.pop_all()
        _running.add(self)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        assert self._stack is not None
        stack, self._stack = self._stack, None
        _running.discard(self)
        with stack:
            if self._report is None and self._torch is not None:
                self._torch.finish(error)
            if self._report is None:
                self._report = self._so_far(_failure(error))
            self._turn_off()
        self._torch = None
        if _failure(error) is None or (isinstance(error, Exception) and not self._has_raised):
            self._raise_if_harmed()
        if error is not None and self._report.primary and not self._report.watched.harm:
            error.add_note(f"nanscope: {self._report.headline} ({self._report.primary.source})")

    def _attach_torch(self, stack: ExitStack) -> None:
        if threading.get_ident() != self._thread:
            self._gap = "PyTorch was imported in another thread, which is not watched"
            return
        steps = self._steps_before, self._from_step
        try:
            with needing_private_parts():
                from .pytorch.watcher import TorchWatcher

                watcher = TorchWatcher(self._model, *steps, self._harmed, self._raise_if_harmed)
                watcher.attach(stack)
        except UnsupportedTorchError as error:
            self._gap = str(error)  # in case the program catches it
            raise
        self._torch = watcher

    def _harmed(self, report: WatchReport) -> None:
        if self._report is None:
            self._report = report
        self._turn_off()

    def _session_harmed(self, report: WatchReport) -> None:
        rank = self._torch.rank if self._torch else None
        self._harmed(replace(report, sets=(replace(report.watched, rank=rank),)))
        self._raise_if_harmed()

    def _raise_if_harmed(self) -> None:
        __tracebackhide__ = True
        report = self._report
        if self._stop and report is not None and report.watched.harm and not self._has_raised:
            self._has_raised = True
            raise self._stop(report)

    def _turn_off(self) -> None:
        self._sessions.is_on = False
        if self._torch is not None:
            self._torch.turn_off()

    def _so_far(self, failure: str | None) -> WatchReport:
        report = self._torch.summary() if self._torch else report_of(Watched())
        seen, sessions = report.watched, self._sessions
        gap = seen.gap or sessions.gap or self._gap
        if self._from_step and not (seen.operators or sessions.calls):
            gap = f"the program did not come to step {self._from_step}, so nothing was checked"
        watched = replace(
            seen, failure=failure, gap=gap, session_calls=sessions.calls, first_step=self._from_step
        )
        return replace(report, sets=(watched,))


def _failure(error: BaseException | None) -> str | None:
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return None
    if isinstance(error, SystemExit):
        return f"It called sys.exit({error.code!r})"
    name = type(error).__name__
    return f"It raised {name}" + f": {first_line(error)}" * bool(str(error))


def _leave_the_child_alone() -> None:
    """A forked data loader inherits the watch, but has nobody to report to."""
    for watch in _running:
        watch._turn_off()
        watch._stop = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_child_alone)
