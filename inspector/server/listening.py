"""Where a server of ours listens, and who can reach it there."""

from __future__ import annotations

import errno
import socket
from contextlib import suppress

from bokeh.settings import settings

from nanscope.engine.errors import UsageError

_LOOPBACK = "127.0.0.1"
_EVERY_INTERFACE = "0.0.0.0"
_USUAL_PORT = 5006


def address_or_loopback(address: str | None) -> str:
    return _LOOPBACK if address in (None, "localhost") else address or _EVERY_INTERFACE


def is_private(address: str) -> bool:
    """Whether only this machine can visit. Origins set from outside mean a proxy in front."""
    return address == _LOOPBACK and not settings.allowed_ws_origin()


def free_port(address: str, wanted: int | None) -> int:
    """`wanted` if it is free; for None the usual port, or else any."""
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
            return free_port(address, 0)
        raise UsageError(f"port {wanted} is in use: choose another with --port") from error


def origins(address: str, port: int) -> list[str]:
    """The names by which a browser may reach the server, the one to print first."""
    return [f"{host}:{port}" for host in _host_names(address)]


def _host_names(address: str) -> list[str]:
    local = ["localhost", _LOOPBACK]
    if address == _LOOPBACK:
        return local
    if address != _EVERY_INTERFACE:
        return [address]
    name = socket.gethostname().lower()
    with suppress(OSError):
        full, aliases, numbers = socket.gethostbyname_ex(name)
        local += [full.lower(), *aliases, *numbers]
    return [name, f"{name}.local", *local]
