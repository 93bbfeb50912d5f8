"""The view of each tab, imported when it is first needed: HoloViews alone takes half a second."""

from __future__ import annotations

from collections.abc import Callable

# A browser learns of our own components only as its page loads, so these cannot wait.
from ..widgets import browser, chips, clickable, download, table, task, when_seen  # noqa: F401
from ..widgets.component import Component
from ..workspace.state import Tab, Workspace


def view_of(tab: Tab) -> Callable[[Workspace], Component]:
    match tab:
        case Tab.TENSORS:
            from .tensors.view import TensorsView

            return TensorsView
        case Tab.TRACE:
            from .trace.view import TraceView

            return TraceView
        case Tab.RUN:
            from .run.view import RunView

            return RunView
        case Tab.COMPARE:
            from .compare.view import CompareView

            return CompareView
        case Tab.INIT:
            from .init.view import InitView

            return InitView
        case Tab.LESSONS:
            from .lessons import LessonsView

            return LessonsView
