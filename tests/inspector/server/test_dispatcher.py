import asyncio
from types import SimpleNamespace

from bokeh.document import Document
from bokeh.server.session import ServerSession
from tornado.ioloop import IOLoop

from nanscope.server.dispatcher import dispatcher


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
