"""What is refused before a call reaches the child."""

from contextlib import closing

import numpy as np
import pytest

from nanscope.engine.errors import FileError, UsageError
from nanscope.engine.execution.worker import Worker


@pytest.mark.parametrize("value", [lambda: 1, (item for item in ())])
def test_a_value_that_cannot_be_sent_is_a_usage_error(value):
    with pytest.raises(UsageError, match="not an array"):
        Worker().call("builtins:len", {"x": value})


def test_a_current_folder_that_is_gone_is_a_file_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(FileError, match="current folder"):
        Worker().call("builtins:len", ())


def test_a_timeout_may_be_one_of_numpys_numbers():
    with closing(Worker()) as worker:
        assert worker.call("builtins:len", "abc", timeout=np.float32(600)) == 3
