"""Starting a server for the dashboard, and stopping it."""

from __future__ import annotations

import asyncio
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from nanscope.engine.access import PathLike

from ..workspace.commands import trace_command
from ..workspace.scratch import ScratchFolder
from ..workspace.state import Tab
from ..workspace.work import warm_up
from . import listening, memory
from .startup import Startup
from .window import open_window

if TYPE_CHECKING:
    from bokeh.server.server import BaseServer
    from panel.viewable import Viewable

_POLL_SECONDS = 0.25
_FETCHING_SECONDS = 0.2


def serve(
    files: Iterable[PathLike] = (),
    *,
    inputs: Iterable[PathLike] = (),
    port: int | None = None,
    address: str | None = None,
    root: PathLike | None = None,
    browser: bool = True,
    window: bool = False,
) -> None:
    """Serve the dashboard at `/` until Ctrl-C, or until its window closes."""
    address = listening.address_or_loopback(address)
    startup = Startup.of(files, inputs=inputs, root=root, trusted=listening.is_private(address))
    startup.workspace().close()  # a wrong name is reported here, not on the page
    _run(startup, address, port, browser=browser, window=window)


def _run(startup: Startup, address: str, port: int | None, *, browser: bool, window: bool) -> None:
    async def main() -> None:
        # A browser's request waits at the socket, so it can start while the libraries load.
        with socket.create_server((address, listening.free_port(address, port))) as listener:
            origins = listening.origins(address, listener.getsockname()[1])
            url = f"http://{origins[0]}/"
            opened = open_window(url) if window else None
            if opened is None and (browser or window):
                _open_in_browser(url)
            try:
                server = _start(startup, listener, origins, _warm_up(startup))
                print(f"nanscope is at {url}  (Ctrl-C stops it)", flush=True)
                try:
                    await (_until_closed(server, url, opened) if window else asyncio.Event().wait())
                finally:
                    server.stop()
            finally:
                if opened is not None:
                    opened.close()

    # A shell starts a background job with Ctrl-C ignored.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(main())


def _warm_up(startup: Startup) -> Tab:
    """Begin the work of the tab that a visit opens on, and return that tab."""
    with startup.workspace() as workspace:
        if workspace.tab is not Tab.TENSORS:
            warm_up(trace_command(workspace.job, workspace.as_dtype).run)
        return workspace.tab


def _start(
    startup: Startup, listener: socket.socket, origins: list[str], first_tab: Tab
) -> BaseServer:
    """Begin serving on the running event loop."""
    # Imported late, so that a wrong file or port is reported without seconds of waiting.
    with memory.loading_for_good():
        from bokeh.core.validation import silence
        from bokeh.core.validation.warnings import EMPTY_LAYOUT
        from bokeh.server.server import BaseServer
        from bokeh.server.tornado import BokehTornado
        from panel.io.application import build_applications
        from panel.io.resources import DIST_DIR
        from panel.io.server import get_static_routes
        from tornado.httpserver import HTTPServer
        from tornado.ioloop import IOLoop

        from ..views.tabs import view_of
        from .visit import TITLE, whole_page

    loop = asyncio.get_running_loop()

    def page() -> Viewable:
        # The browser fetches its scripts first. While it runs them, the server has time for this.
        loop.call_soon_threadsafe(loop.call_later, _FETCHING_SECONDS, view_of, first_tab)
        return whole_page(startup.workspace)

    silence(EMPTY_LAYOUT)  # the place of a tab that is not built yet
    application = BokehTornado(
        build_applications({"/": page}, title=TITLE),
        extra_websocket_origins=origins,
        extra_patterns=get_static_routes({}),
        ico_path=str(DIST_DIR / "images" / "favicon.ico"),
        # A closed tab's worker and uploads go within seconds.
        check_unused_sessions_milliseconds=1000,
        unused_session_lifetime_milliseconds=10_000,
    )
    http = HTTPServer(application)
    listener.setblocking(False)
    http.add_socket(listener)
    server = BaseServer(IOLoop.current(), application, http)
    server.start()
    return server


def _open_in_browser(url: str) -> None:
    # A text-mode browser would block the server until it quits.
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _until_closed(server: BaseServer, url: str, window: ScratchFolder | None) -> None:
    visited = False
    # The page's end counts too: some browsers outlive their last window.
    while not visited or server.get_sessions("/"):
        await asyncio.sleep(_POLL_SECONDS)
        visited = visited or any(s.connection_count for s in server.get_sessions("/"))
        if window is not None and (code := window.exit_code) is not None:
            if visited or code == 0:
                return
            print("No window could be opened; trying the default browser.", file=sys.stderr)
            window = None
            _open_in_browser(url)
