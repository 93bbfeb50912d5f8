"""What is refused before a call reaches the child."""

import os
import shutil
import subprocess
import sys
import venv
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nanscope
from nanscope.engine.errors import FileError, ModelError, UsageError
from nanscope.engine.execution.worker import Worker


@pytest.mark.parametrize("value", [lambda: 1, (item for item in ())])
def test_a_value_that_cannot_be_sent_is_a_usage_error(value):
    with pytest.raises(UsageError, match="not an array"):
        Worker().call(partial(len, {"x": value}))


def test_a_current_folder_that_is_gone_is_a_file_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(FileError, match="current folder"):
        Worker().call(partial(len, ()))


def test_a_timeout_may_be_one_of_numpys_numbers():
    with closing(Worker()) as worker:
        assert worker.call(partial(len, "abc"), timeout=np.float32(600)) == 3


def test_a_worker_that_cannot_start_shows_its_error(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("raise SystemExit('the licence server is down')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModelError, match=r"could not start.*the licence server is down"):
        Worker().call(os.getpid)


def test_a_python_that_does_not_start_or_is_gone_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "no-such-encoding")
    with pytest.raises(ModelError, match=r"could not start.*no-such-encoding"):
        Worker().call(os.getpid)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "removed"))
    with pytest.raises(ModelError, match=r"could not start.*removed"):
        Worker().call(os.getpid)


@pytest.mark.parametrize("how", ["append(home)", "insert(0, home)", "append('.')"])
def test_a_nanscope_that_is_found_through_sys_path_runs_models(how, tmp_path):
    """A bare environment, which has neither nanscope nor its libraries installed."""
    venv.create(tmp_path / "bare")
    home = tmp_path / "vendored"
    shutil.copytree(Path(nanscope.__file__).parent, home / "nanscope")
    script = f"""
import os, sys
home = {str(home)!r}
sys.path.{how}
sys.path.append({str(Path(np.__file__).parents[1])!r})
import nanscope as ns
from nanscope.assets.examples import TRANSFORMER_FP16 as example
assert ns.__file__.startswith(home)
os.chdir({str(tmp_path)!r})
print(ns.trace(example.path, example.inputs).verdict)
"""
    python = next((tmp_path / "bare").glob("[bS]*/python*"))
    done = subprocess.run([python, "-I", "-c", script], cwd=home, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("suspect\n", "")
