"""`inspect`: the dashboard's views of one thing, in a notebook or in a server of the user's."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import panel as pn
from panel.viewable import Viewable, Viewer

from .compat.notebook import extension_is_loaded
from .markup.elements import banner
from .present.page import page_of
from .server import listening
from .server.visit import TITLE, attach
from .views.dashboard import Dashboard
from .views.tensors.glance import Glance
from .views.trace.watch import WatchView
from .widgets.download import SavePage
from .widgets.header import header
from .widgets.layout import card, plot, stack, styled, toolbar
from .widgets.text import Text
from .workspace.inspected import Inspected, inspected
from .workspace.state import Tab, Workspace


def inspect(anything: object) -> Inspector:
    """A live view of an array, a dict of arrays, a path, a model or a report.

    It draws itself in a notebook. Elsewhere call its `show()`, or `servable()` under `panel serve`.
    """
    return Inspector(inspected(anything))


class Inspector(Viewer):
    """What `inspect` returns. Each browser tab that is served it gets a workspace of its own."""

    _library_cell: ClassVar[object] = None  # the notebook cell whose output holds the JavaScript

    def __init__(self, target: Inspected) -> None:
        super().__init__()
        self._inspected = target

    def __panel__(self) -> Viewable:
        document = pn.state.curdoc
        if document is not None and document.session_context is not None:
            return self._served(trusted=False)
        return self._local()

    def show(
        self,
        title: str | None = None,
        port: int = 0,
        address: str | None = None,
        websocket_origin: str | None = None,
        threaded: bool = False,
        verbose: bool = True,
        open: bool = True,
        location: Any = True,
        **kwargs: Any,
    ) -> Any:
        """Panel's `show`, but on 127.0.0.1 unless another address is given."""
        address = listening.address_or_loopback(address)
        port = listening.free_port(address, port)
        trusted = listening.is_private(address) and websocket_origin is None
        return pn.serve(
            lambda: self._served(trusted=trusted),
            port=port,
            address=address,
            websocket_origin=websocket_origin or listening.origins(address, port),
            title=title or TITLE,
            threaded=threaded,
            verbose=verbose,
            show=open,
            location=location,
            **kwargs,
        )

    def __repr__(self) -> str:
        return "<nanscope inspector: display it in a notebook, or call .show()>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if not hasattr(shell, "kernel"):
            return None  # a terminal
        # The libraries take megabytes, so one cell holds them, and again if it is run again.
        cell = getattr(shell, "parent_header", {}).get("metadata", {}).get("cellId", "")
        if not extension_is_loaded() or (cell and cell == Inspector._library_cell):
            pn.extension(inline=True)
            Inspector._library_cell = cell
        return self._local()._repr_mimebundle_(include, exclude)

    def _local(self) -> Viewable:
        """A new view for each display, since the arrays may have changed."""
        workspace = self._inspected.workspace(trusted=True)
        view, start = self._frame(workspace, compact=True)
        start()  # inline, so that the cell's output holds the result
        with suppress(RuntimeError):  # with no event loop, it stays inline
            workspace.dispatch = partial(_call_on, asyncio.get_running_loop())
        return view

    def _served(self, *, trusted: bool) -> Viewable:
        workspace = self._inspected.workspace(trusted=trusted)
        attach(workspace)
        view, start = self._frame(workspace)
        pn.state.onload(start)
        return view

    def _frame(
        self, workspace: Workspace, *, compact: bool = False
    ) -> tuple[Viewable, Callable[[], None]]:
        tabs = self._inspected.tabs
        if len(workspace.arrays) == 1 and compact:

            def whole() -> Viewable:
                view, start = self._frame(workspace)
                start()
                return view

            glance = Glance(workspace, whole)
            return glance.__panel__(), glance.start
        if tabs:
            dashboard = Dashboard(workspace, tabs=tabs)
            return dashboard.__panel__(), dashboard.start
        report = workspace.report
        assert report is not None
        if report.command == "watch":
            place = stack(margin=(6, 12, 8, 12), css_classes=["ns-tight"])
            frame = styled(header(workspace, (Tab.TRACE,), whole_page=False), place)
            return frame, lambda: place.append(WatchView(workspace))
        page = page_of(report)
        save = toolbar(SavePage(workspace, lambda: page))
        cards = [
            card(one.title, *(Text(b) if isinstance(b, str) else plot(b) for b in one.blocks))
            for one in page.sections
            if one.blocks
        ]
        return styled(stack(Text(banner(report)), save, *cards, margin=16)), lambda: None


def _call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the kernel is shutting down
        loop.call_soon_threadsafe(callback)
