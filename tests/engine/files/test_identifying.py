"""A known format always wins: --dtype never turns one into raw floats."""

import bz2
import gzip
import lzma
import pickle
import tarfile

import h5py
import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import nanscope as ns
from support.files import model_with, only_error, places, planted, write_gguf
from support.models import parse

X = planted(5, {3: np.nan})


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["x"] = X


READ = {
    "gguf": lambda path: write_gguf(path, {"x": X}),
    "hdf5": write_hdf5,
    "onnx": lambda path: path.write_bytes(model_with(x=X).SerializeToString()),
    "pb": lambda path: path.write_bytes(numpy_helper.from_array(X, "x").SerializeToString()),
}
REFUSED = [
    ("gzip", gzip.compress(X.tobytes())),
    ("bzip2", bz2.compress(X.tobytes())),
    ("xz", lzma.compress(X.tobytes())),
    ("web page", b"<!DOCTYPE html><p>404"),
    ("JSON", b'{"error": "no such file"}'),
    *(
        ("pickle", pickle.dumps(value, protocol))
        for protocol in range(6)
        for value in (X, {"x": X}, [np.ones(10_000)])
    ),
]


@pytest.mark.parametrize("kind", READ)
def test_a_format_that_we_read_is_read_as_itself(tmp_path, kind):
    READ[kind](tmp_path / "w.bin")
    report = ns.scan_files(tmp_path / "w.bin", dtype="uint8")
    assert places(report) == {"x": [(3,)]}
    assert "it was ignored" in report.warnings[0]


@pytest.mark.parametrize(("cause", "content"), REFUSED, ids=[cause for cause, _ in REFUSED])
def test_any_other_known_format_is_named(tmp_path, cause, content):
    (tmp_path / "w.bin").write_bytes(content)
    assert cause in only_error(ns.scan_files(tmp_path / "w.bin", dtype="float8_e5m2"))


def test_a_dump_that_starts_like_a_model_is_still_a_dump(tmp_path):
    (tmp_path / "d.bin").write_bytes(b"\x08\x07\x12\x3f" + X.tobytes())
    assert places(ns.scan_files(tmp_path / "d.bin", dtype="float32")) == {"d": [(4,)]}


def test_an_ort_model_is_called_what_it_is(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / "m.ort")
    options.log_severity_level = 3
    model = parse("g (float[2] x) => (float[2] y) {y = Neg(x)}")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    for dtype in (None, "float32"):
        assert ".ort format" in only_error(ns.scan_files(path, dtype=dtype))
    with pytest.raises(ns.FileError, match=r"\.ort format"):
        ns.trace(path)


def test_an_archive_is_not_taken_for_its_first_member(tmp_path):
    write_hdf5(tmp_path / "w.h5")
    with tarfile.open(tmp_path / "all.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(tmp_path / "w.h5", "w.h5")
    assert "an archive" in only_error(ns.scan_files(tmp_path / "all.tar"))
