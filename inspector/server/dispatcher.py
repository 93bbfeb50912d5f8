"""Handing a thread's result to the page of a served session."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import panel as pn
from bokeh.document import Document
from panel.io.state import set_curdoc
from tornado.websocket import WebSocketClosedError

from ..compat.documents import send_queued_messages, single_recompute
from ..workspace.state import Dispatch


def dispatcher(document: Document) -> Dispatch:
    """A function that runs any thread's callbacks in order, each under lock and as one message.

    Not by `add_next_tick_callback`: it is an event of the document, and Panel can lose one that
    arrives from another thread while the page is being changed.
    """
    send_queued_messages()
    context: Any = document.session_context
    loop = _event_loop(context)

    def draw(callback: Callable[[], None]) -> None:
        if not context.destroyed:
            with set_curdoc(document), pn.io.hold(document), single_recompute(document):
                callback()

    async def take_turn(callback: Callable[[], None]) -> None:
        try:
            with suppress(WebSocketClosedError):
                await context.session.with_document_locked(draw, callback)
        except Exception:
            logging.getLogger("nanscope").exception("a result could not be drawn")

    def dispatch(callback: Callable[[], None]) -> None:
        if not loop.is_closed():
            asyncio.run_coroutine_threadsafe(take_turn(callback), loop)

    return dispatch


def _event_loop(context: Any) -> asyncio.AbstractEventLoop:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    found = context.server_context.application_context.io_loop  # Bokeh may build pages on threads
    loop: asyncio.AbstractEventLoop = getattr(found, "asyncio_loop", found)
    return loop
