import errno
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from nanscope import FileError, ModelError
from nanscope.engine.analysis.repro import write_stored_repro
from nanscope.engine.execution.worker import Worker
from nanscope.engine.writing import atomic_write


@pytest.mark.parametrize("name", ["x" * 300, "a\0b", "no/such", "."])
def test_a_name_that_cannot_be_written_is_a_file_error(tmp_path, name):
    with pytest.raises(FileError), atomic_write(tmp_path / name, force=True) as scratch:
        scratch.write_text("new")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_force_never_replaces_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with pytest.raises(FileError, match="not an ordinary file"), atomic_write(pipe, force=True):
        pass
    assert pipe.is_fifo()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with atomic_write(target, force=True) as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    target = tmp_path / "report.html"
    target.write_text("old")
    with pytest.raises(FileError, match="No space left"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("exists", [True, False])
def test_a_repro_that_fills_the_disk_can_be_tried_again(tmp_path, monkeypatch, exists):
    def fill_the_disk(path, content, write=Path.write_bytes):
        write(path, content)
        if path.suffix == ".pb":
            raise OSError(errno.ENOSPC, "No space left on device")

    folder = tmp_path / "repro"
    if exists:
        folder.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        with pytest.raises(FileError, match="repro: No space left"):
            write_stored_repro(folder, "x", np.ones(2), "input")
    assert list(tmp_path.rglob("*")) == [folder] * exists
    write_stored_repro(folder, "x", np.ones(2), "input")
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "test_data_set_0"]


@pytest.mark.parametrize(
    "half",
    [
        "atomic_write(folder / 'out.npz') as scratch: scratch.write_text('half')",
        "atomic_folder(folder) as scratch: (scratch / 'model.onnx').write_text('half')",
    ],
    ids=["file", "folder"],
)
def test_a_worker_that_is_killed_while_it_writes_leaves_nothing(tmp_path, half):
    imports = "import os; from nanscope.engine.writing import atomic_folder, atomic_write"
    killed = f"{imports}\nwith {half}; os.kill(os.getpid(), 9)"
    with pytest.raises(ModelError, match="crashed"):
        Worker().call(partial(exec, killed, {"folder": tmp_path}))
    assert not list(tmp_path.iterdir())
