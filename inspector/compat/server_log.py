"""A filter that keeps the ordinary end of a browser tab out of the server's log."""

from __future__ import annotations

import logging
import traceback

from bokeh.server.connection import ServerConnection
from tornado.websocket import WebSocketClosedError

# Each is named, because a logger's filter does not see the records of those below it.
_SOCKET_LOGGERS = (
    "asyncio",
    "bokeh.server.protocol_handler",
    "bokeh.server.views.ws",
    "panel.io.document",
    "tornado.application",
)
_UNSENT = "Failed sending message as connection was closed"


def ignore_closing_tabs() -> None:
    """Filter out what is logged when a tab closes with a message or a keep-alive ping on its way.

    Bokeh then writes to the closed socket, or asks for a session that it has itself detached.
    """
    for name in _SOCKET_LOGGERS:
        logging.getLogger(name).addFilter(_is_worth_logging)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    _, error, trace = record.exc_info or (None, None, None)
    raised_in = [frame.f_code for frame, _ in traceback.walk_tb(trace)][-1:]
    session_is_gone = raised_in == [vars(ServerConnection)["session"].fget.__code__]
    socket_is_closed = isinstance(error, WebSocketClosedError) or record.msg == _UNSENT
    return not (session_is_gone or socket_is_closed)
