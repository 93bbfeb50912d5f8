import pytest

from nanscope.engine.errors import FileError
from nanscope.markup.elements import html
from nanscope.workspace import limits
from nanscope.workspace.state import Workspace
from nanscope.workspace.uploads import Upload
from support.models import parse


def send(folder, name, content):
    upload = Upload(folder, [(name, len(content))])
    for start in range(0, len(content), 3):
        upload.append(0, content[start : start + 3])
    return upload.finish()[0]


def test_pieces_are_joined_in_order(tmp_path):
    assert send(tmp_path, "a.npy", b"0123456789").read_bytes() == b"0123456789"
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.npy"]


@pytest.mark.parametrize("name", ["../a.npy", "/somewhere/a.npy", "..\\..\\a.npy"])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    (tmp_path / "uploads").mkdir()
    stored = send(tmp_path / "uploads", name, b"x")
    assert (stored.parents[1], stored.name) == (tmp_path / "uploads", "a.npy")


@pytest.mark.parametrize("name", ["", "..", "a/", "x" * 300])
def test_an_impossible_name_is_refused_and_leaves_nothing(tmp_path, name):
    with pytest.raises(FileError):
        send(tmp_path, name, b"x")
    assert list(tmp_path.iterdir()) == []


def test_the_size_limit_counts_earlier_uploads_and_refuses_before_any_data(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 10)
    send(tmp_path, "a", b"123456")
    with pytest.raises(FileError, match="may upload"):
        Upload(tmp_path, [("b", 5)])
    send(tmp_path, "b", b"12")
    assert send(tmp_path, "c", b"12").exists()


def test_an_upload_may_not_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DISK_RESERVE_BYTES", 2**62)
    with pytest.raises(FileError, match="no room"):
        Upload(tmp_path, [("a", 1)])


def test_too_many_files_are_refused(tmp_path):
    with pytest.raises(FileError, match="at most 1,000 files"):
        Upload(tmp_path, [(str(number), 0) for number in range(1001)])


def test_the_announced_size_is_binding(tmp_path):
    upload = Upload(tmp_path, [("a", 4)])
    upload.append(0, b"123")
    with pytest.raises(FileError, match="larger"):
        upload.append(0, b"45")
    with pytest.raises(FileError, match="cut short"):
        upload.finish()
    upload.discard()
    assert list(tmp_path.iterdir()) == []


def test_a_second_upload_of_a_name_leaves_the_first_as_it_was(tmp_path):
    first, second = send(tmp_path, "a", b"old"), send(tmp_path, "a", b"new")
    assert (first.read_bytes(), second.read_bytes()) == (b"old", b"new")


def test_a_model_gets_the_data_that_came_before_it_but_not_another_models(tmp_path):
    model = parse("g (float x) => (float y) { y = Neg(x) }").SerializeToString()
    send(tmp_path, "w.data", b"first")
    send(tmp_path, "x.npz", b"")
    first = send(tmp_path, "m.onnx", model)
    forgetful = send(tmp_path, "m.onnx", model)
    send(tmp_path, "w.data", b"second")
    second = send(tmp_path, "m.onnx", model)
    assert first.with_name("w.data").read_bytes() == b"first"
    assert second.with_name("w.data").read_bytes() == b"second"
    assert not forgetful.with_name("w.data").exists()


def test_a_page_calls_an_upload_by_its_name_alone():
    with Workspace() as workspace:
        stored = send(workspace.scratch(), "a b.npy", b"x")
        assert html("{}", f"{stored} is damaged") == "a b.npy is damaged"
