import json
import os
import signal
import sys
import zipfile
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.access import NO_FILE
from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.files.formats.hdf5 import isolation, reader
from nanscope.engine.files.reading import open_tensors, read_arrays
from support.files import assert_scanned_as, only_error, places, planted
from support.models import parse

KERAS = Path(__file__).parents[3] / "keras_files"
BAD = {(0, 9): np.inf, (3, 1): np.nan, (6, 10): -np.inf}
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (4, 3)},
    "gzip": {"chunks": (2, 5), "compression": "gzip", "shuffle": True},
    "lzf": {"compression": "lzf", "fletcher32": True},
}


def write(path, **datasets):
    with h5py.File(path, "w") as file:
        for name, value in datasets.items():
            file[name] = value
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"libver": "latest", "userblock_size": 512}], ids=len)
def test_every_type_of_number_is_read_as_h5py_reads_it(tmp_path, layout, options):
    floats = ("<f2", ">f2", "<f4", ">f4", "f8", "g", "c8", ">c16")
    arrays = {f"g/{t}": planted((7, 11), BAD, t) for t in floats}
    arrays |= {t: np.ones((7, 11), t) for t in ("?", "i1", ">i2", "u4", "i8")}
    with h5py.File(tmp_path / "w", "w", **options) as file:
        for name, x in arrays.items():
            file.create_dataset(name, data=x, **LAYOUTS[layout])
    assert_scanned_as(scan_files(tmp_path), arrays)
    np.testing.assert_equal(read_arrays(tmp_path / "w"), arrays)


def test_the_first_places_are_in_c_order_whatever_the_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BOX_BYTES", 200)
    x = np.where(np.random.default_rng(0).random((9, 4, 12)) < 0.1, np.nan, 1)
    x[0, 0, :11], x[0, 0, 11] = 1, np.inf
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(5, 3, 2))
    assert_scanned_as(scan_files(tmp_path), {"x": x})
    assert places(scan_files(tmp_path, fail_fast=True)) == {"x": [(0, 0, 11)]}
    np.testing.assert_array_equal(read_arrays(tmp_path)["x"], x)


@pytest.mark.parametrize("chunks", [None, (2,)])
def test_records_and_arrays_as_elements_are_read(tmp_path, chunks):
    x = np.zeros(3, [("id", "S2"), ("box", "f4", (2,)), ("inner", [("score", "f8")])])
    x["box"][2, 1], x["inner"]["score"][1] = np.inf, np.nan
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=chunks)
        file.create_dataset("pairs", (3,), np.dtype(("f4", (2,))), chunks=chunks)[...] = x["box"]
    report = scan_files(tmp_path)
    assert places(report) == {"x.box": [(2, 1)], "x.inner.score": [(1,)], "pairs": [(2, 1)]}
    assert not report.errors


def test_odd_datasets_are_read(tmp_path):
    path = write(tmp_path / "w.h5", scalar=np.nan, none=h5py.Empty("f4"), text="hello", empty=[])
    with h5py.File(path, "a") as file:
        file.create_dataset("unwritten", (2, 2), "f4", fillvalue=np.nan, chunks=(1, 2))[0] = 1
        ragged = file.create_dataset("ragged", (2,), h5py.vlen_dtype("f4"))
        ragged[0], ragged[1] = [1], [1, 2, np.inf]
        file.create_dataset("enum", data=[0, 1], dtype=h5py.enum_dtype({"a": 0, "b": 1}, "i1"))
        file["type"], file["reference"] = np.dtype("f4"), file["scalar"].ref
        file["scalar"].attrs["best"] = np.inf
    report = scan_files(path)
    assert places(report) == {"scalar": [()], "unwritten": [(1, 0), (1, 1)], "ragged": [(1, 2)]}
    assert not report.errors
    assert "'scalar/best'" in report.warnings[0]
    assert read_arrays(path)["text"] == "hello"


@pytest.mark.parametrize("chunks", [None, (1,)])
def test_opaque_bytes_need_a_dtype(tmp_path, chunks):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        bits = planted(3, {1: np.nan}, ml_dtypes.bfloat16).view("V2")
        file.create_dataset("x", data=bits, chunks=chunks)
    assert "--dtype" in only_error(scan_files(tmp_path))
    assert places(scan_files(tmp_path, dtype="bfloat16")) == {"x": [(1,)]}


def test_a_dataset_is_counted_once_however_many_links_lead_to_it(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["g/x"] = [np.nan]
        file["g/y"], file["g/up"] = file["g/x"], file["g"]
        file["a"], file["gone"] = h5py.SoftLink("/g/x"), h5py.SoftLink("/nowhere")
        file["z"] = h5py.ExternalLink("w.h5", "/g")
    assert_scanned_as(scan_files(tmp_path), {"g/x": [np.nan]})
    [warning] = scan_files(tmp_path).warnings
    assert warning.endswith("lead nowhere were left out: 'gone'")


def link(file, location, x):
    write(Path(file.filename).parent / location, inner=x)
    file["x"] = h5py.ExternalLink(location, "/inner")


def external_storage(file, location, x):
    (Path(file.filename).parent / location).write_bytes(b"skip" + x.tobytes())
    file.create_dataset("x", x.shape, x.dtype, external=[(location, 4, 6), (location, 10, 1000)])


def virtual(file, location, x):
    write(Path(file.filename).parent / location, inner=x)
    layout = h5py.VirtualLayout(x.shape, x.dtype)
    layout[:] = h5py.VirtualSource(location, "inner", x.shape)
    file.create_virtual_dataset("x", layout, fillvalue=0)


@pytest.mark.parametrize("point", [link, external_storage, virtual])
@pytest.mark.parametrize("in_full", [False, True])
def test_values_in_another_file_pass_the_access_policy(tmp_path, point, in_full):
    (folder := tmp_path / "served").mkdir()
    x = planted((2, 3), {(1, 1): np.nan})
    for name, location in (("near.h5", "data"), ("far.h5", "../private")):
        with h5py.File(folder / name, "w") as file:
            point(file, str(folder / location) if in_full else location, x)
    policy = NO_FILE.also(folder)
    assert_scanned_as(scan_files(folder / "near.h5", policy=policy), {"x": x})
    np.testing.assert_array_equal(read_arrays(folder / "near.h5")["x"], x)
    report = scan_files(folder / "far.h5", policy=policy)
    assert "outside its folder" in only_error(report)
    assert not report.tensors
    (folder / "data").unlink()
    assert "which is missing" in only_error(scan_files(folder / "near.h5"))


def test_a_small_file_cannot_ask_for_an_endless_scan(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("x", (10**7, 10**7), "f4", chunks=(10, 10))
    assert "never written" in only_error(scan_files(tmp_path))


def test_a_filter_that_h5py_lacks_is_named(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        x = file.create_dataset("x", (2,), "f4", compression=32015, allow_unknown_filter=True)
        x.id.write_direct_chunk((0,), b"packed")
    assert "needs the filter 32015" in only_error(scan_files(tmp_path))


def test_a_file_that_its_writer_still_has_open_is_read(tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("x", data=[1, np.nan], chunks=(1,))
        file.flush()
        assert places(scan_files(tmp_path)) == {"x": [(1,)]}


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs signals")
def test_a_library_that_hangs_is_an_error_and_the_next_read_works(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("x", data=[1.0, 2.0], chunks=(1,))
    [tensor] = open_tensors(tmp_path).tensors
    os.kill(isolation._worker_of(os.getpid()).pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(isolation, "MAX_HDF5_SECONDS", 0.2)
        with pytest.raises(ns.FileError, match="HDF5 library did not finish"):
            tensor.read()
    assert tensor.read().tolist() == [1, 2]


def test_a_compressed_dataset_is_a_model_s_input(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("x", data=np.array([4, -1], "f4"), compression="gzip")
    model = parse("g (float[2] x) => (float[2] y) {y = Sqrt(x)}")
    assert ns.trace(model, tmp_path / "in.h5").verdict == "non_finite"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("model.keras", {}),
        ("model.weights.h5", {}),
        ("sharded/model.weights.json", {}),
        ("legacy.h5", {"dtype": "bfloat16"}),
    ],
)
def test_keras_files_hold_what_keras_reads_from_them(name, options):
    expected = json.loads((KERAS / "expected.json").read_text())
    report = scan_files(KERAS / name, **options)
    kinds = {"nan": "nan", "+inf": "inf", "-inf": "-inf"}
    found = [
        [t.dtype, list(t.shape), [[list(at.coordinates), kinds[at.kind]] for at in t.locations]]
        for t in report.tensors
        if t.locations
    ]
    assert not report.errors
    assert sorted(found) == expected.get(name, expected["model.keras"])


def test_a_keras_file_that_was_zipped_again_is_not_misread(tmp_path):
    with (
        zipfile.ZipFile(KERAS / "model.keras") as old,
        zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert "unpack the zip" in only_error(scan_files(tmp_path))


@pytest.mark.parametrize("name", ["model.keras", "legacy.h5"])
def test_without_h5py_the_message_says_what_to_install(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install 'nanscope[hdf5]'" in only_error(scan_files(KERAS / name))


@pytest.mark.parametrize("kept", [3, 100, 20_000, -1])
def test_a_truncated_keras_file_is_an_error(tmp_path, kept):
    (tmp_path / "m.keras").write_bytes((KERAS / "model.keras").read_bytes()[:kept])
    assert "truncated" in only_error(scan_files(tmp_path))


def test_a_keras_file_with_a_changed_byte_fails_its_checksum(tmp_path):
    whole = (KERAS / "model.keras").read_bytes()
    (tmp_path / "m.keras").write_bytes(whole.replace(np.float32("nan").tobytes(), bytes(4)))
    assert "Bad CRC" in only_error(scan_files(tmp_path))
