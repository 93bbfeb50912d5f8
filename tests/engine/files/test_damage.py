"""A damaged file gets the right answer or a FileError, never a wrong answer or another error."""

import io
import tempfile
import warnings
from pathlib import Path

import gguf
import h5py
import numpy as np
import onnx
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from nanscope import FileError, scan_files
from nanscope.engine.files.reading import read_arrays
from support.files import LFS_POINTER, gguf_arrays, model_with, only_error, planted, write_gguf

ARRAYS = {
    "a": planted((3, 4), {(1, 2): np.nan}),
    "ids": np.arange(5),
    "b": planted(600, {599: -np.inf}),
}


def written(save, *arguments, **keywords):
    buffer = io.BytesIO()
    save(buffer, *arguments, **keywords)
    return buffer.getvalue()


def torch_bytes():
    torch = pytest.importorskip("torch")
    return written(lambda file: torch.save({k: torch.tensor(x) for k, x in ARRAYS.items()}, file))


def torch_arrays(path):
    loaded = pytest.importorskip("torch").load(path, weights_only=True, mmap=True)
    return [tensor.numpy() for tensor in loaded.values()]


def gguf_bytes():
    blocks = gguf.quantize(np.ones((2, 256), "f4"), kind := gguf.GGMLQuantizationType.Q4_0)
    with tempfile.TemporaryDirectory() as folder:  # the blocks come last, and need no padding
        return write_gguf(Path(folder, "x.gguf"), ARRAYS | {"q": (blocks, kind)}).read_bytes()


def write_hdf5(buffer):
    with h5py.File(buffer, "w") as file:
        for name, x in ARRAYS.items():
            file.create_dataset(name, data=x, compression="gzip" if name == "b" else None)


def hdf5_arrays(path):
    with h5py.File(path) as file:
        return [dataset[...] for dataset in file.values()]


def npz_arrays(path):
    return list(ARRAYS.values())  # a checksum guards each member, so nothing else is right


def onnx_arrays(path):
    return [numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer]


# A file's name, its bytes, and what its own library reads from it.
FORMATS = {
    "x.npy": (lambda: written(np.save, ARRAYS["a"]), lambda path: [np.load(path)]),
    "x.npz": (lambda: written(np.savez, **ARRAYS), npz_arrays),
    "compressed.npz": (lambda: written(np.savez_compressed, **ARRAYS), npz_arrays),
    "x.safetensors": (
        lambda: safetensors.numpy.save(ARRAYS),
        lambda path: list(safetensors.numpy.load_file(path).values()),
    ),
    "x.onnx": (lambda: model_with(**ARRAYS).SerializeToString(), onnx_arrays),
    "x.pb": (
        lambda: numpy_helper.from_array(ARRAYS["a"], "a").SerializeToString(),
        lambda path: [numpy_helper.to_array(onnx.load_tensor(path))],
    ),
    "x.pt": (torch_bytes, torch_arrays),
    "x.gguf": (gguf_bytes, lambda path: list(gguf_arrays(path).values())),
    "x.h5": (lambda: written(write_hdf5), hdf5_arrays),
}


@pytest.fixture(scope="module", params=FORMATS)
def sample(request, tmp_path_factory):
    make, oracle = FORMATS[request.param]
    return tmp_path_factory.mktemp("damage") / request.param, make(), oracle


@settings(max_examples=60)
@given(data=st.data())
def test_a_truncated_file_is_an_error(sample, data):
    path, whole, _ = sample
    path.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    report = scan_files(path)
    assert report.verdict != "clean"
    assert str(path) in report.errors[0].message
    with pytest.raises(FileError):
        read_arrays(path)


@settings(max_examples=150)
@given(data=st.data())
def test_a_corrupt_file_is_an_error_or_is_read_as_its_own_library_reads_it(sample, data):
    path, whole, oracle = sample
    # Headers and directories lie at the two ends.
    anywhere = st.integers(-min(400, len(whole)), min(400, len(whole) - 1))
    damaged = bytearray(whole)
    for at, byte in data.draw(st.dictionaries(anywhere, st.integers(0, 255), max_size=3)).items():
        damaged[at] = byte
    path.write_bytes(damaged)
    report = scan_files(path)
    if report.errors:
        assert report.verdict != "clean"
        return
    with warnings.catch_warnings(action="ignore"):
        fields = [x[n] if n else x for x in oracle(path) for n in x.dtype.names or [None]]
        arrays = [x for x in fields if x.dtype.kind not in "OSU"]
        expected = sum(np.count_nonzero(~np.isfinite(x)) for x in arrays)
    assert report.counts.total_issues == expected


def test_numbers_whose_type_was_corrupted_into_text_are_not_skipped(tmp_path):
    x = np.full(5000, np.nan, "f4")
    (tmp_path / "x.npz").write_bytes(written(np.savez, x=x, y=np.ones(1)).replace(b"<f4", b"<U1"))
    model = model_with(x=x, y=np.ones(1))
    model.graph.initializer[0].data_type = onnx.TensorProto.STRING
    onnx.save(model, tmp_path / "x.onnx")
    for name in ("x.npz", "x.onnx"):
        assert "is damaged" in only_error(scan_files(tmp_path / name))


@pytest.mark.parametrize("name", [*FORMATS, "x.csv", "x.bin", "model.safetensors.index.json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (LFS_POINTER, "git lfs pull"), (b"<!DOCTYPE html><p>404", "a web page")],
    ids=["empty", "pointer", "page"],
)
def test_a_failed_download_is_named_and_the_rest_is_scanned(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    np.save(tmp_path / "z.npy", np.ones(2))
    report = scan_files(tmp_path)
    assert cause in only_error(report)
    assert [tensor.name for tensor in report.tensors] == ["z"]


@pytest.mark.parametrize("name", ["data", "data.txt", "data.csv", "data.npy", "data.onnx"])
def test_a_format_is_told_by_content_whatever_the_name(sample, tmp_path, name):
    (tmp_path / name).write_bytes(sample[1])
    report = scan_files(tmp_path)
    assert (report.counts.nan_count, report.errors) == (1, ())
