import errno
import io
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from nanscope.cli import main
from nanscope.engine.execution.worker import Worker
from nanscope.engine.execution.worker_process import crash_named
from support.models import save

NANSCOPE = [sys.executable, "-m", "nanscope"]


@pytest.fixture
def scan(tmp_path):
    np.save(tmp_path / "ok.npy", np.ones(3))
    return ["scan", str(tmp_path / "ok.npy"), str(tmp_path / "missing.npy")]


def test_a_pipe_that_nobody_reads_leaves_the_exit_code_alone(scan):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*NANSCOPE, *scan], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 2


def test_with_standard_error_closed_only_json_is_printed(scan):
    done = subprocess.run(
        [*NANSCOPE, *scan, "--json"], stdout=subprocess.PIPE, preexec_fn=lambda: os.close(2)
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (2, "incomplete")


def test_a_model_runs_with_standard_error_closed(tmp_path):
    model = save("g (float[2] x) => (float[2] y) { y = Relu(x) }", tmp_path / "m.onnx")
    done = subprocess.run(
        [*NANSCOPE, "trace", model, "--json"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.close(2),
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "clean")


def test_a_closed_pipe_on_windows_is_not_an_error(scan, tmp_path, monkeypatch):
    class Closed(io.FileIO):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Closed(tmp_path / "out", "w") as closed:
        monkeypatch.setattr(sys, "stdout", closed)
        assert main(scan[:2]) == 0


def test_the_worker_takes_no_orders_on_standard_input():
    worker = Worker()
    try:
        assert os.path.samestat(worker.call(partial(os.fstat, 0)), Path(os.devnull).stat())
    finally:
        worker.close()


@pytest.mark.parametrize(
    ("code", "words"),
    [(0xC0000005, "invalid memory access"), (0xC0000094, "division"), (0xC0001234, "0xC0001234")],
)
def test_a_windows_crash_is_named(code, words):
    assert words in crash_named(code)


@pytest.mark.parametrize("name", [b"m.onnx", b"mod\xe8le.onnx"])
@pytest.mark.parametrize("is_external", [False, True])
def test_a_model_whose_path_is_not_utf8_runs(tmp_path, name, is_external):
    text = "g (float[1024] x) => (float[1024] y) { y = Add(x, w) }"
    model = onnx.load(save(text, tmp_path / "m.onnx"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1024, "f"), "w"))
    (tmp_path / "plain").mkdir()
    onnx.save(model, tmp_path / "plain/m.onnx", save_as_external_data=is_external, location="data")
    folder = shutil.move(tmp_path / "plain", tmp_path / os.fsdecode(b"caf\xe9"))
    path = str((folder / "m.onnx").rename(folder / os.fsdecode(name)))
    for command in (["run"], ["trace"], ["diff", path], ["fix", "-o", f"{path}.new"]):
        assert main([*command, path]) == 0
