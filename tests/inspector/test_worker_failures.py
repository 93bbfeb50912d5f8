import json
import math
import os
import platform
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import psutil
import pytest

from nanscope.cli import main
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.errors import CancelledError, ModelError
from nanscope.engine.execution.worker import Worker
from nanscope.engine.models.job import Job
from support.models import save

TARGETS = {
    "trace": TraceCommand,
    "run": RunCommand,
}
each_command = pytest.mark.parametrize("command", TARGETS)
ENDLESS = """g (float x) => (float y) <bool yes = {1}> {
    [forever] y = Loop("", yes, x) <body = b (int64 i, bool go, float s) => (bool on, float t) {
        on = Identity(go) \n t = Neg(s)
    }>
}"""


@pytest.fixture
def endless(tmp_path):
    return save(ENDLESS, tmp_path / "endless.onnx")


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


@each_command
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on this division")
def test_a_crash_is_one_message_and_the_next_run_works(command, tmp_path, capsys):
    text = "g (int32[1] a, int32[1] b) => (int32[1] y) { [halve] y = Div(a, b) }"
    model = str(save(text, tmp_path / "m.onnx"))
    np.savez(tmp_path / "bad.npz", a=np.int32([-(2**31)]), b=np.int32([-1]))
    np.savez(tmp_path / "good.npz", a=np.int32([6]), b=np.int32([2]))
    assert main([command, model, "--inputs", str(tmp_path / "bad.npz")]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "crashed" in message
    assert "SIGFPE" in message
    assert command == "run" or "at node halve (Div)" in message
    assert main([command, model, "--inputs", str(tmp_path / "good.npz"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["command"] == command


@each_command
def test_an_endless_loop_times_out(command, endless, capsys):
    assert main([command, str(endless), "--timeout", "2"]) == 2
    assert "timed out after 2 s" in capsys.readouterr().err


@each_command
def test_cancelling_ends_the_child(command, endless, worker):
    children = []

    def cancel_once_it_runs(activity):
        if "run" in activity.stage:
            children.append(worker.pid)
            worker.cancel()

    with pytest.raises(CancelledError):
        worker.call(TARGETS[command](Job(endless)).run, progress=cancel_once_it_runs)
    assert not psutil.pid_exists(children[0])


def test_a_waiting_call_can_be_cancelled_alone(worker):
    stop = threading.Event()
    stop.set()
    with pytest.raises(CancelledError):
        worker.call(partial(math.sqrt, 4), cancel=stop)
    assert worker.call(partial(math.sqrt, 9)) == 3


def test_being_killed_for_memory_is_explained(worker):
    with pytest.raises(ModelError, match="running out of memory"):
        worker.call(partial(time.sleep, 60), progress=lambda _: os.kill(worker.pid, signal.SIGKILL))


def test_a_tensor_too_large_for_memory_names_its_node(tmp_path, capsys):
    text = """g () => (float[] y) <int64[2] shape = {10000000, 10000000}> {
        [huge] y = ConstantOfShape(shape)
    }"""
    assert main(["trace", str(save(text, tmp_path / "m.onnx"))]) == 2
    assert "huge (ConstantOfShape) failed: it ran out of memory" in capsys.readouterr().out


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_or_killed_command(how, endless, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "nanscope", "trace", endless],
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        parent = psutil.Process(command.pid)
        while not (children := parent.children()) or children[0].cpu_times().user < 0.5:
            threading.Event().wait(0.05)
        command.send_signal(how)
        errors = command.stderr.read()
    while children[0].is_running() and children[0].status() != psutil.STATUS_ZOMBIE:
        threading.Event().wait(0.05)
    assert not list(scratch.glob("*nanscope*"))
    if how == signal.SIGINT:
        assert (command.returncode, errors) == (2, "nanscope: cancelled\n")


def test_ctrl_c_during_the_imports_is_quiet():
    script = """
import runpy, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        raise KeyboardInterrupt
sys.addaudithook(interrupt)
runpy.run_module("nanscope", run_name="__main__")
"""
    done = subprocess.run(
        [sys.executable, "-c", script, "scan", "x"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "nanscope: cancelled\n")


def test_a_program_that_exits_while_a_thread_waits_for_a_run_is_quiet():
    script = """
import atexit, contextlib, functools, threading, time
atexit.register(lambda: waiter.join())  # before the worker's own handler, so it runs after that
from nanscope import NanscopeError
from nanscope.engine.execution import worker, worker_process
end, running = worker_process._end, threading.Event()
def slow_end(process, *rest):
    process.kill()
    time.sleep(1)  # the thread learns of the death before anybody has collected the exit code
    end(process, *rest)
worker_process._end = slow_end
def wait():
    with contextlib.suppress(NanscopeError):
        sleep = functools.partial(time.sleep, 1000)
        worker.Worker().call(sleep, progress=lambda _: running.set())
waiter = threading.Thread(target=wait, daemon=True)
waiter.start()
running.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
