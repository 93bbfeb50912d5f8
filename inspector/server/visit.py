"""One browser tab's visit to a server: its page, its address and its end."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

import panel as pn
from panel.viewable import Viewable

from nanscope.engine.errors import NanscopeError
from nanscope.engine.wording import printable

from ..compat import server_log
from ..compat.documents import use_local_stylesheets
from ..markup.elements import Tone, notice
from ..markup.resources import asset, icon_url, stylesheet
from ..views.dashboard import Dashboard
from ..widgets.address_bar import AddressBar
from ..widgets.layout import styled
from ..widgets.text import Text
from ..workspace.state import Workspace
from . import memory
from .dispatcher import dispatcher

TITLE = "nanscope"


def whole_page(open_workspace: Callable[[], Workspace]) -> Viewable:
    """The dashboard as the page of the current session, or why there can be none."""
    document = pn.state.curdoc
    assert document is not None
    memory.keep_to_one_heap()
    document.title = TITLE
    document.template = asset("page_head.html")  # type: ignore[assignment]  # Bokeh takes text too
    document.template_variables.update(tokens=stylesheet(), app_favicon=icon_url())
    try:
        workspace = open_workspace()
    except NanscopeError as error:
        server_log.ignore_closing_tabs()
        logging.getLogger("nanscope").error("%s", printable(str(error)))
        return styled(Text(notice(str(error), Tone.BAD), margin=(6, 16)))
    asked = {
        name: given[0].decode(errors="replace") for name, given in pn.state.session_args.items()
    }
    dashboard = Dashboard(workspace, address=AddressBar(workspace, asked))
    attach(workspace)
    # Not before a browser connects: a bare request for the page must not start a run.
    pn.state.onload(dashboard.start)
    return dashboard.__panel__()


def attach(workspace: Workspace) -> None:
    """Draw results on the session's thread, and close the workspace with the session."""
    document = pn.state.curdoc
    assert document is not None

    def close(_: object) -> None:
        workspace.dispatch = lambda _: None
        # Ending a busy worker takes a moment, which the other visitors should not wait for.
        threading.Thread(target=_clear_away, args=[workspace]).start()

    use_local_stylesheets(document)
    server_log.ignore_closing_tabs()
    workspace.dispatch = dispatcher(document)
    document.on_session_destroyed(close)


def _clear_away(workspace: Workspace) -> None:
    workspace.close()
    memory.release_soon()
