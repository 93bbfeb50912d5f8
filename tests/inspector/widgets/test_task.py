import queue
import threading

import pytest

from nanscope.engine.errors import FileError
from nanscope.widgets.task import Task
from nanscope.workspace.state import Workspace


class Page:
    """Stands in for the UI thread: callbacks run only when the test lets them."""

    def __init__(self, workspace):
        self.callbacks = queue.SimpleQueue()
        workspace.dispatch = self.callbacks.put
        self.task = Task(workspace)
        self.drawn = []

    def start(self, work):
        failed = lambda: self.drawn.append("failed")  # noqa: E731
        self.task.start(work, self.drawn.append, label="Working", failed=failed)

    def settle(self):
        while self.task.busy:
            self.callbacks.get(timeout=60)()


@pytest.fixture
def page():
    with Workspace() as workspace:
        yield Page(workspace)


def raiser(error):
    def work(_):
        raise error

    return work


def test_work_runs_off_the_ui_thread(page):
    page.start(lambda _: threading.current_thread())
    assert page.task.busy
    page.settle()
    assert page.drawn[0] is not threading.current_thread()


def test_only_the_newest_request_draws(page):
    release = threading.Event()
    page.start(lambda _: release.wait() and "old")
    page.start(lambda _: "new")
    page.settle()
    release.set()
    page.callbacks.get(timeout=60)()
    assert page.drawn == ["new"]


def test_cancelled_work_draws_nothing_even_if_it_finishes(page):
    release = threading.Event()
    page.start(lambda _: release.wait() and "result")
    page.task.cancel()
    release.set()
    page.settle()
    assert (page.drawn, page.task.error) == (["failed"], "Cancelled.")


def test_an_error_is_shown_until_the_next_start(page):
    page.start(raiser(FileError("a.npy is truncated")))
    page.settle()
    assert (page.drawn, page.task.error) == (["failed"], "a.npy is truncated")
    page.start(lambda _: 1)
    assert page.task.error == ""


def test_a_bug_goes_to_the_log_and_not_to_the_visitor(page, caplog):
    page.start(raiser(KeyError("private")))
    page.settle()
    assert "KeyError" in page.task.error
    assert "private" not in page.task.error
    assert "private" in caplog.text
