import pytest

from nanscope import limits
from nanscope.engine.errors import FileError
from nanscope.uploads import Upload


def send(folder, name, content):
    upload = Upload(folder, [(name, len(content))])
    for start in range(0, len(content), 3):
        upload.append(0, content[start : start + 3])
    return upload.finish()[0]


def test_pieces_are_joined_in_order(tmp_path):
    assert send(tmp_path, "a.npy", b"0123456789").read_bytes() == b"0123456789"
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


@pytest.mark.parametrize("name", ["../a.npy", "/somewhere/a.npy", "..\\..\\a.npy"])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    (tmp_path / "uploads").mkdir()
    assert send(tmp_path / "uploads", name, b"x") == tmp_path / "uploads" / "a.npy"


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
    assert send(tmp_path, "b", b"1234").exists()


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


def test_a_second_upload_does_not_change_a_file_that_is_being_read(tmp_path):
    with send(tmp_path, "a", b"old").open("rb") as reader:
        assert send(tmp_path, "a", b"new").read_bytes() == b"new"
        assert reader.read() == b"old"
