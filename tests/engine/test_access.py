import pytest

from nanscope.engine.access import ANY_FILE, NO_FILE, PRIVATE_PREFIX
from nanscope.engine.errors import FileError


@pytest.fixture
def root(tmp_path):
    (tmp_path / "secret.npy").touch()
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "a.npy").touch()
    return tmp_path / "root"


def test_a_root_opens_what_is_under_it(root):
    assert NO_FILE.also(root).check(root / "a.npy") == root / "a.npy"


@pytest.mark.parametrize("way", ["../secret.npy", "link.npy", "up/secret.npy", "../root2/a.npy"])
def test_there_is_no_way_out_of_a_root(root, way):
    (root / "link.npy").symlink_to(root.parent / "secret.npy")
    (root / "up").symlink_to(root.parent)
    with pytest.raises(FileError, match="outside the files"):
        NO_FILE.also(root).check(root / way)


def test_a_refusal_does_not_tell_whether_the_file_exists(root):
    def refusal(name):
        with pytest.raises(FileError) as caught:
            NO_FILE.also(root).check(root.parent / name)
        return str(caught.value).replace(name, "")

    assert refusal("secret.npy") == refusal("absent.npy")


def test_a_file_named_at_start_does_not_open_its_neighbours(root):
    with pytest.raises(FileError):
        NO_FILE.also(root / "a.npy").check(root / "b.npy")


def test_a_visitors_folder_is_shut_to_others_even_under_their_root(root):
    upload = root / f"{PRIVATE_PREFIX}abc" / "model.onnx"
    others = NO_FILE.also(root)
    assert others.also(upload.parent).check(upload) == upload
    with pytest.raises(FileError):
        others.check(upload)
    with pytest.raises(FileError):
        others.follow(root / "a.npy", f"{upload.parent.name}/model.onnx")


@pytest.mark.parametrize("policy", [ANY_FILE, NO_FILE])
@pytest.mark.parametrize("location", ["../secret.npy", "link.npy", "", "{outside}"])
def test_a_file_cannot_point_outside_its_folder(root, policy, location):
    outside = root.parent / "secret.npy"
    (root / "link.npy").symlink_to(outside)
    with pytest.raises(FileError, match="outside its folder"):
        policy.also(root.parent).follow(root / "a.npy", location.format(outside=outside))


def test_a_null_byte_is_a_clear_error(root):
    with pytest.raises(FileError, match="not a valid path"):
        NO_FILE.also(root).check(root / "a\0b")
