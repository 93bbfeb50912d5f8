import io
import mmap
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest

from nanscope import FileError, scan_files
from nanscope.engine import file_versions
from nanscope.engine.files import storage
from nanscope.engine.files.formats import npy
from nanscope.engine.files.reading import open_tensors, read_arrays
from support.files import only_error, places, planted


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def save_as(kind, folder, x):
    if kind == "npy":
        np.save(folder / "x.npy", x)
    else:
        (np.savez if kind == "npz" else np.savez_compressed)(folder / "x.npz", x=x)
    return next(folder.iterdir())


@pytest.mark.parametrize("kind", ["npy", "npz", "compressed"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", ">f8", "<c8", ">c16", "longdouble"])
def test_locations_are_in_c_order_however_the_array_was_stored(
    tmp_path, monkeypatch, kind, order, dtype
):
    monkeypatch.setattr(storage, "CHUNK_BYTES", 256)
    rng = np.random.default_rng(0)
    x = rng.choice([1.5, -7.0, np.nan, np.inf, -np.inf], (9, 11, 5), p=[0.5, 0.4, 0.04, 0.03, 0.03])
    path = save_as(kind, tmp_path, x.astype(dtype, order=order))
    [found] = scan_files(path).tensors
    assert [list(at.coordinates) for at in found.locations] == np.argwhere(~np.isfinite(x))[
        :10
    ].tolist()
    assert found.nan_count == np.isnan(x).sum()
    assert (found.pos_inf_count, found.neg_inf_count) == ((x == np.inf).sum(), (x == -np.inf).sum())
    assert found.largest == 7
    values = read_arrays(path)["x"]
    assert values.dtype == np.dtype(dtype).newbyteorder("=")
    np.testing.assert_array_equal(values, x)


@pytest.mark.parametrize("kind", ["npy", "npz", "compressed"])
@pytest.mark.parametrize(
    "x",
    [np.float32(3), np.zeros((0, 3)), np.arange(4, dtype=">u2"), np.array([True]), np.array(["a"])],
)
def test_odd_arrays_read_back(tmp_path, kind, x):
    path = save_as(kind, tmp_path, x)
    values = read_arrays(path)["x"]
    assert values.shape == x.shape
    np.testing.assert_array_equal(values, x)
    assert scan_files(path).verdict == ("clean" if x.size and x.dtype.kind != "U" else "incomplete")


@pytest.mark.parametrize("kind", ["npy", "npz"])
def test_a_large_array_is_copied_to_disk_not_into_memory(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(file_versions, "MAX_COPY_IN_MEMORY", 1 << 20)
    x = np.asfortranarray(planted((1100, 1000), {(5, 7): np.nan}))
    path = save_as(kind, tmp_path, x)
    values = owner = open_tensors(path).tensors[0].read()
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)
    path.write_bytes(b"")
    np.testing.assert_array_equal(values, x)


def test_arrays_saved_one_after_another_are_all_read(tmp_path):
    with (tmp_path / "steps.npy").open("wb") as file:
        np.save(file, np.ones(3))
        np.save(file, planted(4, {2: np.nan}))
    assert places(scan_files(tmp_path)) == {"steps#2": [(2,)]}


def test_each_field_of_a_structured_array_is_a_tensor(tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "CHUNK_BYTES", 50)
    x = np.zeros(3, [("id", "U2"), ("box", "f4", (2,)), ("inner", [("score", "f8")])])
    x["box"][2, 1], x["inner"]["score"][1] = np.inf, np.nan
    report = scan_files(save_as("compressed", tmp_path, x))
    assert places(report) == {"x.box": [(2, 1)], "x.inner.score": [(1,)]}


def test_bfloat16_that_numpy_saved_as_opaque_bytes_needs_its_name(tmp_path):
    path = save_as("npy", tmp_path, planted(4, {3: np.nan}, ml_dtypes.bfloat16))
    assert "--dtype" in only_error(scan_files(path))
    assert places(scan_files(path, dtype="bfloat16")) == {"x": [(3,)]}


def test_pickles_are_refused_and_never_run(tmp_path):
    payload = Touches(tmp_path / "ran")
    np.save(tmp_path / "objects.npy", np.array([payload]))
    np.savez(tmp_path / "objects.npz", o=np.array([payload]), w=planted(2, {1: np.nan}))
    for name, protocol in [("a.pkl", 0), ("b.bin", 2), ("c.pt", 4), ("d.npy", 5)]:
        (tmp_path / name).write_bytes(pickle.dumps(payload, protocol))
    report = scan_files(tmp_path)
    assert len(report.errors) == 6
    assert all("pickle" in error.message.removeprefix(str(tmp_path)) for error in report.errors)
    assert places(report) == {"w": [(1,)]}
    assert not (tmp_path / "ran").exists()
    with pytest.raises(FileError, match="as a pickle"):
        read_arrays(tmp_path / "objects.npz")


def test_a_header_that_promises_terabytes_is_refused_without_allocating(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    (tmp_path / "a.npy").write_bytes(header.getvalue() + bytes(16))
    with zipfile.ZipFile(tmp_path / "b.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(16))
    errors = scan_files(tmp_path).errors
    assert ["header lies about sizes" in error.message for error in errors] == [True, True]


def test_an_enormous_npy_header_is_past_the_limit(tmp_path):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{")
    assert "past the limit of 100,000" in only_error(scan_files(tmp_path))


def test_a_compressed_array_too_large_to_hold_is_scanned_but_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 100)
    path = save_as("compressed", tmp_path, np.ones(99))
    assert scan_files(path).verdict == "clean"
    with pytest.raises(FileError, match="unpacks to 792 bytes, past the limit"):
        read_arrays(path)


def test_an_npz_may_be_empty_or_have_names_like_a_checkpoint(tmp_path):
    np.savez(tmp_path / "none.npz")
    np.savez(tmp_path / "tree.npz", **{"a/data/0": np.ones(1)})
    assert read_arrays(tmp_path / "none.npz") == {}
    assert scan_files(tmp_path / "none.npz").verdict == "incomplete"
    assert list(read_arrays(tmp_path / "tree.npz")) == ["a/data/0"]


def test_a_zip_member_that_is_no_array_is_not_passed_over(tmp_path):
    with zipfile.ZipFile(save_as("npz", tmp_path, np.ones(2)), "a") as archive:
        archive.writestr("README.md", "about")
        archive.writestr("more.safetensors", bytes(40))
    assert "'more.safetensors' is not a .npy array" in only_error(scan_files(tmp_path))


@pytest.mark.parametrize("carrier", ["<u2", ">u2"])
def test_dtype_names_the_bits_in_an_unsigned_array(tmp_path, carrier):
    bits = np.array([0x3F80, 0x7FC0, 0xFF80], carrier)  # 1, NaN and -Inf
    np.save(tmp_path / "a.npy", bits)
    np.savez_compressed(tmp_path / "b.npz", b=bits)
    report = scan_files(tmp_path, dtype="bfloat16")
    assert (places(report), report.warnings) == ({"a": [(1,), (2,)], "b": [(1,), (2,)]}, ())


def test_a_dtype_or_shape_that_does_not_apply_is_a_warning(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(4, np.int16))
    dtype, shape = scan_files(tmp_path, dtype="bfloat16", shape="2,2").warnings
    assert dtype.startswith("--dtype")
    assert shape.startswith("--shape")
    assert "ignored for 'a' (int16 [4])" in dtype
    assert scan_files(tmp_path, dtype="int16", shape=-1).warnings == ()


def test_text_is_not_counted_among_the_tensors_checked(tmp_path):
    np.savez(tmp_path / "a.npz", w=np.ones(3), o=np.array(["1.0", "nan"]))
    report = scan_files(tmp_path)
    assert report.headline == "no NaN or Inf in 1 tensor (3 values)"
    assert "not checked, holding no numbers: 'o'" in report.warnings[0]


def test_float8_e5m2_is_read_though_numpy_cannot_load_it(tmp_path):
    np.save(tmp_path / "x.npy", np.array([1, np.nan, 2], ml_dtypes.float8_e5m2))
    assert "--dtype" in only_error(scan_files(tmp_path))
    assert places(scan_files(tmp_path, dtype="float8_e5m2")) == {"x": [(1,)]}
