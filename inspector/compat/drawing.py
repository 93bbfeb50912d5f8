"""Handing a thread's result to the page of a served session."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import panel as pn
import panel.io.document
from bokeh.document import Document
from panel.io.state import set_curdoc
from tornado.websocket import WebSocketClosedError

from ..workspace.state import Dispatch


def dispatcher(document: Document) -> Dispatch:
    """Runs callbacks from any thread in order, each under the document's lock and as one message.

    Not by `add_next_tick_callback`: it is an event of the document, and Panel can lose one that
    arrives from another thread while the page is being changed.
    """
    _send_stranded_messages()
    context: Any = document.session_context
    loop = _event_loop(context)

    def draw(callback: Callable[[], None]) -> None:
        if not context.destroyed:
            with set_curdoc(document), pn.io.hold(document), _one_walk(document):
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


@contextmanager
def _one_walk(document: Document) -> Iterator[None]:
    """Bokeh walks all of a page's models for each plot that is replaced: do so once, at the end.

    Its own `freeze` would walk them even after a change of text, such as a step of progress.
    """
    wanted: list[bool] = []
    vars(document.models)["recompute"] = lambda: wanted.append(True)
    try:
        yield
    finally:
        del vars(document.models)["recompute"]
        if wanted:
            document.models.recompute()


def _send_stranded_messages() -> None:
    """Mend Panel 1.9, whose writer leaves a message unsent if it came during the one before.

    The earlier write ends by lowering a flag, without which the next returns at once.
    """
    writer: Any = panel.io.document
    if not hasattr(writer, "_WRITE_MSGS") or writer._dispatch_msgs.__module__ == __name__:
        return  # Panel 1.11 has another writer
    send = writer._dispatch_msgs

    async def send_all(document: Document) -> None:
        if document in writer._WRITE_MSGS:
            writer._WRITE_BLOCK[document] = True
        await send(document)

    writer._dispatch_msgs = send_all
