"""Patches of the Bokeh document behind a served page, and of how Panel sends its changes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import panel as pn
import panel.io.document
from bokeh.document import Document
from panel.io.resources import LOCAL_DIST


@contextmanager
def single_recompute(document: Document) -> Iterator[None]:
    """Walk the page's models once, at the end. Bokeh does so for each plot that is replaced.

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


def send_queued_messages() -> None:
    """Make Panel before 1.11 send a message that was queued while it wrote the one before.

    The earlier write ends by lowering a flag, without which the next returns at once.
    """
    writer: Any = panel.io.document
    if hasattr(writer, "_WRITE_LOCK") or hasattr(writer._dispatch_msgs, "__wrapped__"):
        return  # a later Panel, or patched already
    send = writer._dispatch_msgs
    queued = writer._WRITE_MSGS if hasattr(writer, "_WRITE_MSGS") else writer._WRITE_EVENTS

    @wraps(send)
    async def send_all(document: Document) -> None:
        if document in queued:
            writer._WRITE_BLOCK[document] = True
        await send(document)

    writer._dispatch_msgs = send_all


def use_local_stylesheets(document: Document) -> None:
    """Take Panel's stylesheets from this server, and not from a CDN.

    Panel sees to that as it renders the page. A session that is made anew for a slow or returning
    browser has no page.
    """
    local = f"{pn.state.rel_path}/{LOCAL_DIST}" if pn.state.rel_path else LOCAL_DIST
    document.template_variables.setdefault("dist_url", local)
