"""Handing a thread's result to the page of a served session."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import panel as pn
from bokeh.document import Document
from panel.io.state import set_curdoc
from tornado.websocket import WebSocketClosedError

from ..compat.documents import send_queued_messages, single_recompute
from ..workspace.state import Dispatch


def dispatcher(document: Document) -> Dispatch:
    """A function that runs any thread's callbacks in order and under lock.

    Those that wait together are sent as one message, for one walk over the page's models.

    Not by `add_next_tick_callback`: it is an event of the document, and Panel can lose one that
    arrives from another thread while the page is being changed.
    """
    send_queued_messages()
    context: Any = document.session_context
    loop = _event_loop(context)

    waiting: deque[Callable[[], None]] = deque()

    def draw() -> None:
        callbacks = [waiting.popleft() for _ in range(len(waiting))]
        if callbacks and not context.destroyed:
            with set_curdoc(document), pn.io.hold(document), single_recompute(document):
                for callback in callbacks:
                    with _logging_failure():
                        callback()

    async def take_turn() -> None:
        with _logging_failure(), suppress(WebSocketClosedError):
            await context.session.with_document_locked(draw)

    def dispatch(callback: Callable[[], None]) -> None:
        if not loop.is_closed():
            waiting.append(callback)
            asyncio.run_coroutine_threadsafe(take_turn(), loop)

    return dispatch


@contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except Exception:
        logging.getLogger("nanscope").exception("a result could not be drawn")


def _event_loop(context: Any) -> asyncio.AbstractEventLoop:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    found = context.server_context.application_context.io_loop  # Bokeh may build pages on threads
    loop: asyncio.AbstractEventLoop = getattr(found, "asyncio_loop", found)
    return loop
