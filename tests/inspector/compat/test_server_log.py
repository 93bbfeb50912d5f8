import asyncio
import logging
import time
from unittest.mock import Mock

import pytest
from bokeh.server import protocol_handler
from bokeh.server.connection import ServerConnection
from bokeh.server.views import ws
from panel.io import document
from tornado.log import app_log
from tornado.websocket import WebSocketClosedError

from nanscope.compat.server_log import ignore_closing_tabs
from support.browser import connect, panel_serve, wait_until
from support.patches import assert_still_needed

LOGGERS = [logging.getLogger("asyncio"), protocol_handler.log, ws.log, document.logger, app_log]


def ask_for_a_detached_session():
    detached = object.__new__(ServerConnection)
    detached._session = None
    return detached.session


def write_to_a_closed_tab():
    raise WebSocketClosedError


def a_bug():
    raise AssertionError


@pytest.mark.parametrize("logger", LOGGERS, ids=lambda logger: logger.name)
def test_only_the_noise_of_a_closing_tab_is_kept_from_the_log(logger, caplog, monkeypatch):
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    ignore_closing_tabs()
    for fail in (ask_for_a_detached_session, write_to_a_closed_tab, a_bug):
        try:
            fail()
        except Exception:
            logger.exception(fail.__name__)
    asyncio.run(ws.WSHandler.send_message(None, Mock(send=Mock(side_effect=WebSocketClosedError))))
    logger.error("no exception at all")
    assert caplog.messages == ["a_bug", "no exception at all"]


async def close_slowly(url):
    socket = await connect(url)
    await socket.write_message(b"no message of Bokeh's", binary=True)  # the server starts to close
    time.sleep(1)  # blocks this end, so that pings meet a socket that is half closed
    while await socket.read_message() is not None:
        pass
    socket.close()


@pytest.mark.parametrize("files", [[], ["missing.onnx"]], ids=["dashboard", "error page"])
def test_a_tab_that_closes_during_a_ping_logs_no_traceback(tmp_path, files):
    with panel_serve(tmp_path, *files, options=["--keep-alive", 10]) as server:
        asyncio.run(close_slowly(f"ws://localhost:{server.port}/app/ws"))
        wait_until(lambda: "WebSocket connection closed" in server.log, "the socket is closed")
    assert "Traceback" not in server.log, server.log
    assert ("missing.onnx" in server.log) == bool(files)  # the teacher must hear of it


def test_unpatched_a_closing_tab_is_logged_as_an_error(tmp_path, caplog, monkeypatch):
    script = tmp_path / "plain.py"
    script.write_text("import panel as pn\npn.Column('text').servable()\n")
    with panel_serve(tmp_path, script=script, options=["--keep-alive", 10]) as server:
        asyncio.run(close_slowly(f"ws://localhost:{server.port}/plain/ws"))
        wait_until(lambda: "WebSocket connection closed" in server.log, "the socket is closed")

    monkeypatch.setattr(ws.log, "handlers", [caplog.handler])
    monkeypatch.setattr(ws.log, "filters", [])
    asyncio.run(ws.WSHandler.send_message(None, Mock(send=Mock(side_effect=WebSocketClosedError))))
    assert_still_needed(
        "server_log.ignore_closing_tabs", faulty="Traceback" in server.log or bool(caplog.messages)
    )
