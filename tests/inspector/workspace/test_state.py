import os

import numpy as np
import pytest

from nanscope.assets.examples import CHECKPOINT, TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.engine.access import NO_FILE
from nanscope.engine.errors import CancelledError, FileError, UsageError
from nanscope.server.startup import Startup
from nanscope.workspace.state import Tab, Workspace
from support.models import save

RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


@pytest.fixture
def workspace():
    with Workspace() as opened:
        yield opened


@pytest.fixture
def tensor(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    return tmp_path / "x.npy"


def test_it_starts_on_the_float16_example_under_any_policy():
    with Workspace(NO_FILE) as workspace:
        assert workspace.tab is Tab.TRACE
        assert workspace.job.model == TRANSFORMER_FP16.path
        assert workspace.job.inputs == (TRANSFORMER_FP16.inputs,)
        assert workspace.other == TRANSFORMER_FP32.path
        workspace.open_example(CHECKPOINT)
        assert (workspace.tab, workspace.files) == (Tab.TENSORS, (CHECKPOINT.path,))


def test_each_kind_of_file_opens_in_its_tab(workspace, tensor, tmp_path):
    a, b = save(RELU, tmp_path / "a.onnx"), save(RELU, tmp_path / "b.onnx")
    workspace.open([tensor])
    assert (workspace.tab, workspace.files) == (Tab.TENSORS, (tensor,))
    workspace.open([a], [tensor])
    assert (workspace.tab, workspace.job.model, workspace.other) == (Tab.TRACE, a, None)
    assert workspace.job.inputs == (tensor,)
    workspace.open([a, b])
    assert (workspace.tab, workspace.other, workspace.job.inputs) == (Tab.COMPARE, b, (tensor,))


def test_a_failed_open_changes_nothing(workspace, tensor, tmp_path):
    before = workspace.param.values()
    with pytest.raises(FileError, match=r"there is no file .*absent\.npy"):
        workspace.open([tensor, tmp_path / "absent.npy"])
    assert workspace.param.values() == before


@pytest.mark.parametrize("name", ["~nobody-of-that-name/x", "x" * 5000, "a\0b"])
def test_an_impossible_path_is_a_clear_error(workspace, name):
    with pytest.raises(FileError):
        workspace.locate(name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_rather_than_waited_for(workspace, tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    with pytest.raises(FileError, match="pipe or a device"):
        workspace.open([tmp_path / "pipe.npy"])


def test_a_hidden_tab_catches_up_once_when_it_is_shown(workspace, tmp_path):
    seen = []
    workspace.follow(Tab.RUN, lambda: seen.append(workspace.job.model), "job")
    for name in ("a.onnx", "b.onnx"):
        workspace.open([save(RELU, tmp_path / name)])
    assert seen == [TRANSFORMER_FP16.path]
    for tab in (Tab.RUN, Tab.INIT, Tab.RUN):
        workspace.tab = tab
    assert seen == [TRANSFORMER_FP16.path, tmp_path / "b.onnx"]


def test_a_file_opened_again_is_read_again(workspace, tensor):
    workspace.open([tensor])
    calls = []
    workspace.follow(Tab.TENSORS, lambda: calls.append(workspace.files), "files")
    workspace.open([tensor])
    assert calls == [(tensor,), (tensor,)]


def test_scratch_folders_are_private_and_go_with_their_tab(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    policy = NO_FILE.also(tmp_path)
    with Workspace(policy) as mine, Workspace(policy) as theirs:
        upload = mine.scratch() / "x.npy"
        upload.touch()
        assert mine.locate(upload) == upload
        with pytest.raises(FileError, match="outside"):
            theirs.locate(upload)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(CancelledError):
        mine.scratch()


def test_panel_serve_allows_only_what_its_arguments_name(tensor, tmp_path):
    (tmp_path / "root").mkdir()
    inside = save(RELU, tmp_path / "root" / "m.onnx")
    outside = save(RELU, tmp_path / "m.onnx")
    with Startup.parse(["--root", str(inside.parent), str(tensor)]).workspace() as workspace:
        assert workspace.files == (tensor,)
        assert workspace.locate("m.onnx") == inside
        for path in (outside, "../m.onnx"):
            with pytest.raises(FileError, match="outside"):
                workspace.locate(path)


def test_a_root_binds_even_a_trusted_visitor(tensor, tmp_path):
    (tmp_path / "root").mkdir()
    assert Startup.of([], trusted=True).policy.check(tensor) == tensor
    with pytest.raises(FileError):
        Startup.of([], root=tmp_path / "root", trusted=True).policy.check(tensor)


def test_wrong_arguments_are_named(tensor):
    with pytest.raises(UsageError, match="--roo"):
        Startup.parse(["--roo", "x"])
    with pytest.raises(FileError, match="not a folder"):
        Startup.parse(["--root", str(tensor)])
