import logging
import sys

import pytest
from bokeh.server.connection import ServerConnection
from tornado.websocket import WebSocketClosedError

from nanscope.visit import _is_news


def record_of(fail):
    try:
        fail()
    except Exception:
        return logging.makeLogRecord({"exc_info": sys.exc_info()})
    pytest.fail("it did not raise")


def write_to_a_closed_tab():
    raise WebSocketClosedError


def a_bug():
    raise AssertionError


def test_only_the_noise_of_a_closing_tab_is_kept_from_the_log():
    detached = object.__new__(ServerConnection)
    detached._session = None
    assert not _is_news(record_of(lambda: detached.session))
    assert not _is_news(record_of(write_to_a_closed_tab))
    assert _is_news(record_of(a_bug))
    assert _is_news(logging.makeLogRecord({"msg": "no error at all"}))
