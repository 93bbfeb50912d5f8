"""Starting a server for the dashboard, and stopping it."""

from __future__ import annotations

import asyncio
import gc
import signal
import sys
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from nanscope.engine.access import PathLike

from . import listening
from .startup import Startup
from .window import open_window

if TYPE_CHECKING:
    from panel.io.server import Server

_POLL_SECONDS = 0.25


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
        server, url = _start(startup, address, listening.free_port(address, port))
        print(f"nanscope is at {url}  (Ctrl-C stops it)", flush=True)
        try:
            if window:
                await _until_window_closes(server, url)
                return
            if browser:
                _open_in_browser(url)
            await asyncio.Event().wait()
        finally:
            server.stop()

    # A shell starts a background job with Ctrl-C ignored.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(main())


def _start(startup: Startup, address: str, port: int) -> tuple[Server, str]:
    """Begin serving on the running event loop. Returns the server and its URL."""
    # Imported late, so that a wrong file or port is reported without seconds of waiting.
    from bokeh.core.validation import silence
    from bokeh.core.validation.warnings import EMPTY_LAYOUT
    from panel.io.application import build_applications
    from panel.io.resources import DIST_DIR
    from panel.io.server import Server, get_static_routes

    from .visit import TITLE, whole_page

    silence(EMPTY_LAYOUT)  # the place of a tab that is not built yet
    origins = listening.origins(address, port)
    server = Server(
        build_applications({"/": lambda: whole_page(startup.workspace)}, title=TITLE),
        port=port,
        address=address,
        allow_websocket_origin=origins,
        extra_patterns=get_static_routes({}),
        ico_path=DIST_DIR / "images" / "favicon.ico",
        # A closed tab's worker and uploads go within seconds.
        check_unused_sessions_milliseconds=1000,
        unused_session_lifetime_milliseconds=10_000,
    )
    gc.freeze()  # or each full collection walks the libraries' 200,000 objects, and stalls the page
    server.start()
    return server, f"http://{origins[0]}/"


def _open_in_browser(url: str) -> None:
    # A text-mode browser would block the server until it quits.
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _until_window_closes(server: Server, url: str) -> None:
    window = open_window(url)
    if window is None:
        _open_in_browser(url)
    visited = False
    try:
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
    finally:
        if window is not None:
            window.close()
