import os

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from nanscope import FileError
from nanscope.engine.access import NO_FILE
from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.files.reading import open_tensors
from support.files import only_error, places, planted, save_external, write_index

BAD = planted(3, {1: np.nan})


def test_a_folder_is_walked_and_what_holds_no_tensors_is_counted(tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    np.save(tmp_path / "deep/er/x.npy", np.ones(2))
    (tmp_path / "deep/again").symlink_to(tmp_path)
    others = {
        "README.md": b"# 1\n",
        "config.json": b'{"eps": 1e-5}',
        "vocab.txt": b"[PAD]\n0\n1\nthe\nof\nand\nnan\nin\nto\nwas\nhe\n",
        "requirements.txt": b"numpy==2.4\ntorch>=2.6\n",
        "names.csv": b"a,b\nc,d\n",
        "logo.png": b"\x89PNG\r\n\x1a\n\0",
        "tokenizer.model": b"\n\x0e\0\x01",
        "._x.npy": b"\0\x05\x16\x07\0",
        "notes.txt": b"trained for 3 epochs at a rate of 0.001",
        "modules.json": b'[{"p": 0.1}]',
        ".gitkeep": b"",
    }
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    report = scan_files(tmp_path)
    assert (report.verdict, len(report.tensors)) == ("clean", 1)
    assert {file.name for file in report.passed_over} == others.keys()
    assert "passed over 11 files, not read as tensors" in str(report)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("w.h5", b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        ("w.gguf", b"GGUF\x03\0\0\0", "GGUF"),
        ("w.npy.gz", b"\x1f\x8b\x08\0", "gzip"),
        ("w.xlsx", b"PK\x03\x04", "save the sheet as CSV"),
        ("w.dump", BAD.tobytes(), "--dtype"),
        ("w.txt", b"1 2\n3 oops\n5 6\n", "'oops'"),
    ],
)
def test_what_might_hold_tensors_is_never_passed_over(tmp_path, name, content, cause):
    np.save(tmp_path / "x.npy", np.ones(2))
    (tmp_path / name).write_bytes(content)
    assert cause in only_error(scan_files(tmp_path))


def test_what_is_not_a_file_is_an_error_and_not_a_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    (tmp_path / "link.npy").symlink_to("gone")
    messages = [error.message for error in scan_files([tmp_path, tmp_path / "absent"]).errors]
    for cause in ("does not exist", "link to a file that is gone", "not an ordinary file"):
        assert sum(cause in message for message in messages) == 1


def test_folders_nested_without_end_are_past_the_limit(tmp_path):
    tmp_path.joinpath(*"d" * 101).mkdir(parents=True)
    assert "limit of 100 nested folders" in only_error(scan_files(tmp_path))


@pytest.fixture
def root(tmp_path):
    save_file({"secret": BAD}, tmp_path / "secret.safetensors")
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def test_dots_and_links_do_not_lead_out_of_the_root(root):
    (root / "file.safetensors").symlink_to("../secret.safetensors")
    (root / "folder").symlink_to("..")
    for path in (root, root / "folder", root / "file.safetensors", root / "../secret.safetensors"):
        with pytest.raises(FileError, match="outside the files"):
            open_tensors(path, policy=NO_FILE.also(root))


@pytest.mark.parametrize("location", ["../secret.safetensors", "link", "{outside}"])
@pytest.mark.parametrize("pointer", ["index", "model", "tensor"])
def test_a_file_cannot_point_out_of_its_folder(root, pointer, location):
    (root / "link").symlink_to("../secret.safetensors")
    location = location.format(outside=root.parent / "secret.safetensors")
    if pointer == "index":
        path = write_index(root, {"secret": location})
    else:
        model = onnx.load(save_external(root / "m.onnx", "w", w=BAD), load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path = root / ("m.onnx" if pointer == "model" else "t.pb")
        message = model if pointer == "model" else model.graph.initializer[0]
        path.write_bytes(message.SerializeToString())
    report = scan_files(path)
    assert "outside its folder" in only_error(report)
    assert not report.tensors


def test_the_links_of_the_hugging_face_cache_are_followed(tmp_path):
    snapshot, blobs = tmp_path / "snapshots/abc", tmp_path / "blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    save_file({"a": BAD}, snapshot / "shard.safetensors")
    index = write_index(snapshot, {"a": "shard.safetensors"})
    model = save_external(snapshot / "model.onnx", "model.onnx_data", w=BAD)
    for number, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(blobs / f"{number}f")
        file.symlink_to(f"../../blobs/{number}f")
    for paths in ([index, model], snapshot, tmp_path):
        report = scan_files(paths)
        assert (places(report), report.errors) == ({"a": [(1,)], "w": [(1,)]}, ())
        assert len(report.tensors) == 2
    assert open_tensors(index, policy=NO_FILE.also(index)).by_name().keys() == {"a"}


def test_a_checkpoint_that_serves_as_external_data_is_still_scanned_whole(tmp_path):
    path = save_external(tmp_path / "m.onnx", "w.safetensors", a=np.ones(4, np.float32))
    save_file({"a": np.ones(4, np.float32), "unused": BAD}, tmp_path / "w.safetensors")
    model = onnx.load(path, load_external_data=False)
    [offset] = (e for e in model.graph.initializer[0].external_data if e.key == "offset")
    offset.value = str((tmp_path / "w.safetensors").stat().st_size - 16 - BAD.nbytes)
    path.write_bytes(model.SerializeToString())
    assert places(scan_files(tmp_path)) == {"unused": [(1,)]}


def test_external_data_misread_under_dtype_does_not_end_a_fast_scan(tmp_path):
    weight = np.full(4, 0x3F807E00, np.uint32).view(np.float32)  # its low half is a float16 NaN
    save_external(tmp_path / "m.onnx", "m.onnx.data", w=weight)
    BAD.astype(np.float16).tofile(tmp_path / "z.bin")
    assert places(scan_files(tmp_path, dtype="float16", fail_fast=True)) == {"z": [(1,)]}
