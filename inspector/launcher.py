"""Starting a server for the dashboard, and stopping it."""

from __future__ import annotations

import asyncio
import errno
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from nanscope.engine.access import PathLike
from nanscope.engine.errors import UsageError
from nanscope.startup import Startup
from nanscope.window import open_window

if TYPE_CHECKING:
    from panel.io.server import Server
    from panel.viewable import Viewable

LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5006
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
    from bokeh.settings import settings

    address = LOOPBACK if address in (None, "localhost") else address
    # Other origins mean a proxy in front, and so visitors from other machines.
    trusted = address == LOOPBACK and not settings.allowed_ws_origin()
    startup = Startup.of(files, inputs=inputs, root=root, trusted=trusted)
    startup.workspace().close()  # a wrong name is reported here, not on the page

    from nanscope.visit import whole_page

    page = partial(whole_page, startup.workspace)
    run(page, port=port, address=address or "0.0.0.0", browser=browser, window=window)


def run(
    page: Callable[[], Viewable],
    *,
    port: int | None,
    address: str = LOOPBACK,
    browser: bool = True,
    window: bool = False,
) -> None:
    async def main() -> None:
        server, url = start(page, port=port, address=address)
        print(f"nanscope is at {url}  (Ctrl-C stops it)", flush=True)
        try:
            if window:
                await _until_window_closes(server, url)
                return
            if browser:
                open_in_browser(url)
            await asyncio.Event().wait()
        finally:
            server.stop()

    # A shell starts a background job with Ctrl-C ignored.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(main())


def start(
    page: Callable[[], Viewable], *, port: int | None, address: str = LOOPBACK
) -> tuple[Server, str]:
    """Begin serving on the running event loop. Returns the server and its URL."""
    from panel.io.application import build_applications
    from panel.io.resources import DIST_DIR
    from panel.io.server import Server, get_static_routes

    from nanscope.visit import TITLE

    port = _free_port(address, port)
    hosts = _host_names(address)
    server = Server(
        build_applications({"/": lambda: page()}, title=TITLE),
        port=port,
        address=address,
        allow_websocket_origin=[f"{host}:{port}" for host in hosts],
        extra_patterns=get_static_routes({}),
        ico_path=DIST_DIR / "images" / "favicon.ico",
        # A closed tab's worker and uploads go within seconds.
        check_unused_sessions_milliseconds=1000,
        unused_session_lifetime_milliseconds=10_000,
    )
    server.start()
    return server, f"http://{hosts[0]}:{port}/"


def open_in_browser(url: str) -> None:
    # A text-mode browser would block the server until it quits.
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _until_window_closes(server: Server, url: str) -> None:
    window = open_window(url)
    if window is None:
        open_in_browser(url)
    visited = False
    try:
        # The page's end counts too: some browsers outlive their last window.
        while not visited or server.get_sessions("/"):
            await asyncio.sleep(_POLL_SECONDS)
            visited = visited or any(s.connection_count for s in server.get_sessions("/"))
            if window is not None and (code := window.tenant_exit_code) is not None:
                if visited or code == 0:
                    return
                print("No window could be opened; trying the default browser.", file=sys.stderr)
                window = None
                open_in_browser(url)
    finally:
        if window is not None:
            window.close()


def _free_port(address: str, wanted: int | None) -> int:
    if wanted is not None and not 0 <= wanted <= 65535:
        raise UsageError(f"--port must be between 0 and 65535, not {wanted}")
    if ":" in address:
        raise UsageError(f"--address takes a host name or an IPv4 address, not {address!r}")
    try:
        with socket.create_server((address, _USUAL_PORT if wanted is None else wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise UsageError(f"cannot listen on {address}: {error.strerror}") from error
        if wanted is None:
            return _free_port(address, 0)
        raise UsageError(f"port {wanted} is in use: choose another with --port") from error


def _host_names(address: str) -> list[str]:
    """The names by which a browser may reach `address`, the one to print first."""
    local = ["localhost", LOOPBACK]
    if address == LOOPBACK:
        return local
    if address != "0.0.0.0":
        return [address]
    name = socket.gethostname().lower()
    with suppress(OSError):
        full, aliases, numbers = socket.gethostbyname_ex(name)
        local += [full.lower(), *aliases, *numbers]
    return [name, f"{name}.local", *local]
