import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from nanscope.engine.access import NO_FILE
from nanscope.engine.errors import CancelledError, ModelError
from nanscope.workspace import limits
from nanscope.workspace.state import Workspace
from nanscope.workspace.work import Request, Runner, Slots
from support.browser import is_alive, wait_until


def request_of(runner, on_progress=lambda *_: None):
    return Request(runner, on_progress)


def test_runs_past_the_limit_wait_and_past_the_queue_are_refused():
    slots = Slots(1, waiting=1)
    waiting, ran = threading.Event(), threading.Event()

    def second():
        with slots.take(waiting.set):
            ran.set()

    with slots.take(pytest.fail):
        thread = threading.Thread(target=second)
        thread.start()
        waiting.wait()
        with pytest.raises(ModelError, match="busy"), slots.take(pytest.fail):
            pass
        assert not ran.is_set()
    thread.join()
    assert ran.is_set()


def test_a_waiting_run_says_so_and_can_be_cancelled():
    slots, said = Slots(1, waiting=1), []
    with slots.take(pytest.fail), closing(Runner(timeout=None, slots=slots)) as runner:
        request = request_of(runner, lambda text, _: (said.append(text), request.cancel()))
        with pytest.raises(CancelledError):
            request.call(os.getpid)
    assert said == ["waiting for other visitors' runs"]


def test_a_visitors_run_has_a_time_limit(monkeypatch):
    monkeypatch.setattr(limits, "VISITOR_RUN_SECONDS", 0.2)
    with Workspace(NO_FILE) as workspace, pytest.raises(ModelError, match="timed out"):
        request_of(workspace.runner).call(partial(time.sleep, 1000))


def test_closing_a_tab_ends_its_busy_worker_for_good():
    with Workspace() as workspace:
        worker = request_of(workspace.runner).call(os.getpid)
        assert worker != os.getpid()
        closer = threading.Timer(0.3, workspace.close)
        closer.start()
        with pytest.raises(CancelledError):
            request_of(workspace.runner).call(partial(time.sleep, 1000))
        closer.join()
    assert not psutil.pid_exists(worker)
    with pytest.raises(CancelledError):
        request_of(workspace.runner).call(os.getpid)


def test_a_scratch_folder_and_its_command_go_when_their_owner_is_killed():
    owner = """
import sys, time
from nanscope.workspace.scratch import ScratchFolder
folder = ScratchFolder()
folder.make(sys.executable, "-c", "import time; time.sleep(1000)")
(folder.path / "upload").touch()
print(folder.path, flush=True)
time.sleep(1000)
"""
    with subprocess.Popen([sys.executable, "-c", owner], stdout=subprocess.PIPE, text=True) as run:
        try:
            folder = Path(run.stdout.readline().strip())
            family = psutil.Process(run.pid)
            wait_until(lambda: len(family.children(recursive=True)) == 2, "the command starts")
            children = family.children(recursive=True)
            assert (folder / "upload").exists()
        finally:
            run.kill()
    wait_until(lambda: not folder.exists(), "the folder is gone")
    wait_until(lambda: not any(map(is_alive, children)), "the processes are gone")
