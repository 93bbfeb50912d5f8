import asyncio
from types import SimpleNamespace

import panel.io.document as writer
import pytest
from bokeh.document import Document
from bokeh.server.session import ServerSession
from tornado.ioloop import IOLoop

from nanscope.compat.drawing import dispatcher


def test_results_arrive_in_order_though_the_documents_held_events_are_lost():
    async def serve():
        document, drawn, done = Document(), [], asyncio.Event()
        session = ServerSession("id", document, io_loop=IOLoop.current())
        context = SimpleNamespace(session=session, destroyed=False)
        document._session_context = lambda: context
        dispatch, loop = dispatcher(document), asyncio.get_running_loop()

        def work():
            for number in range(20):
                dispatch(lambda number=number: drawn.append(number))
            dispatch(lambda: loop.call_soon_threadsafe(done.set))

        document.hold()
        await asyncio.to_thread(work)
        document.callbacks._held_events = []  # as Panel does, once it has read them
        document.unhold()
        await asyncio.wait_for(done.wait(), 60)
        return drawn

    assert asyncio.run(serve()) == list(range(20))


@pytest.mark.skipif(not hasattr(writer, "_WRITE_MSGS"), reason="this Panel has another writer")
def test_a_message_that_comes_during_another_is_sent_too(monkeypatch):
    class Connection:
        _socket = None
        protocol = SimpleNamespace(create=lambda _, events: events[0])

    async def serve():
        document, connection, sent = Document(), Connection(), []
        dispatcher(document)

        def write(_, msg):
            sent.append(msg)
            if msg == "first":
                writer.schedule_write_events(document, [connection], ["second"])
            return []

        monkeypatch.setattr(writer, "dispatch_django", write)  # for a socket that is not tornado's
        writer.schedule_write_events(document, [connection], ["first"])
        for _ in range(10):
            await asyncio.sleep(0)
        return sent

    assert asyncio.run(serve()) == ["first", "second"]
