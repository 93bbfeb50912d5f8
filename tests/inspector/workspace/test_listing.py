from nanscope.engine.access import NO_FILE, PRIVATE_PREFIX
from nanscope.workspace.listing import files_under


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_only_what_a_visitor_may_open_is_suggested(tmp_path):
    root = tmp_path / "root"
    touch(root, "a.onnx", "week 2/x.npz", "users.json", ".git/y.npy", "esc\x1b.npy")
    touch(root, f"{PRIVATE_PREFIX}0/upload.npy")
    touch(tmp_path, "outside/secret.npy")
    (root / "door").symlink_to(tmp_path / "outside")
    (root / "link.npy").symlink_to(tmp_path / "outside" / "secret.npy")
    assert files_under(root, NO_FILE.also(root)) == ["a.onnx", "week 2/x.npz"]


def test_a_crowded_folder_does_not_hide_the_files_above_it(tmp_path):
    touch(tmp_path, "z.onnx", *(f"a/{number}.npy" for number in range(300)))
    found = files_under(tmp_path, NO_FILE.also(tmp_path))
    assert len(found) == 200
    assert "z.onnx" in found
