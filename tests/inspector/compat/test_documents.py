import asyncio
import inspect
import json
from contextlib import nullcontext
from types import SimpleNamespace

import panel.io.document as writer
import pytest
from bokeh.document import Document
from bokeh.document.models import DocumentModelManager
from bokeh.models import Column, Div, Plot
from panel.io.resources import CDN_DIST

from nanscope.compat.documents import send_queued_messages, single_recompute
from support.browser import connect, panel_serve
from support.patches import assert_still_needed


def replace_the_plots(page):
    for place in page.children[1:]:
        place.children = [Plot()]


def change_the_text(page):
    page.children[0].text = "changed"


@pytest.fixture
def walks(monkeypatch):
    """How often Bokeh walks a page of a text and three plots, for a change made in a context."""
    calls, recompute = [], DocumentModelManager.recompute
    monkeypatch.setattr(DocumentModelManager, "recompute", lambda m: calls.append(recompute(m)))

    def count(change, context):
        document = Document()
        page = Column(children=[Div(), *(Column(children=[Plot()]) for _ in range(3))])
        document.add_root(page)
        calls.clear()
        with context(document):
            change(page)
        assert set(document.models) == page.references()
        return len(calls)

    return count


def test_a_page_is_walked_once_for_new_plots_and_not_for_a_text(walks):
    assert walks(replace_the_plots, single_recompute) == 1
    assert walks(change_the_text, single_recompute) == 0


def test_unpatched_a_page_is_walked_for_each_plot_or_else_for_a_text(walks):
    for_each_plot = walks(replace_the_plots, nullcontext) > 1
    for_a_text = walks(change_the_text, lambda document: document.models.freeze()) > 0
    assert_still_needed("documents.single_recompute", faulty=for_each_plot and for_a_text)


def sent_when_one_comes_during_another(monkeypatch):
    class Socket:
        pass

    class Connection:
        _socket = Socket()
        protocol = SimpleNamespace(create=lambda _, events: events[0])

    async def serve():
        document, connection, sent = Document(), Connection(), []

        def write(_, events=None, msg=None):
            sent.append(msg or events[0])
            if sent == ["first"]:
                writer.schedule_write_events(document, [connection], ["second"])
            return []

        monkeypatch.setitem(writer.extra_socket_handlers, Socket, write)
        writer.schedule_write_events(document, [connection], ["first"])
        for _ in range(10):
            await asyncio.sleep(0)
        return sent

    return asyncio.run(serve())


def test_a_message_that_comes_during_another_is_sent_too(monkeypatch):
    send_queued_messages()
    assert sent_when_one_comes_during_another(monkeypatch) == ["first", "second"]


def test_unpatched_a_message_that_comes_during_another_stays_unsent(monkeypatch):
    monkeypatch.setattr(writer, "_dispatch_msgs", inspect.unwrap(writer._dispatch_msgs))
    faulty = sent_when_one_comes_during_another(monkeypatch) == ["first"]
    assert_still_needed("documents.send_queued_messages", faulty=faulty, fixed_in="panel 1.11")


PAGE = """
import panel as pn
from nanscope.compat.documents import use_local_stylesheets

if "patched" in pn.state.session_args:
    use_local_stylesheets(pn.state.curdoc)
pn.widgets.Button().servable()
"""


async def pull(url):
    """The document of a session that had no page request, as JSON."""
    socket = await connect(url)
    for part in ({"msgid": "1", "msgtype": "PULL-DOC-REQ"}, {}, {}):
        await socket.write_message(json.dumps(part))
    while "roots" not in (reply := await socket.read_message()):
        pass
    socket.close()
    while await socket.read_message() is not None:
        pass
    return reply


def test_a_session_without_a_page_takes_stylesheets_from_a_cdn_unless_patched(tmp_path):
    (script := tmp_path / "plain.py").write_text(PAGE)
    with panel_serve(tmp_path, script=script) as server:
        url = f"ws://localhost:{server.port}/plain/ws"
        unpatched, patched = asyncio.run(pull(url)), asyncio.run(pull(f"{url}?patched=1"))
    assert_still_needed("documents.use_local_stylesheets", faulty=CDN_DIST in unpatched)
    assert CDN_DIST not in patched
    assert "static/extensions/panel/css/button.css" in patched
