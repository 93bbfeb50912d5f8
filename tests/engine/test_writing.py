import os

import pytest

from nanscope import FileError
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
