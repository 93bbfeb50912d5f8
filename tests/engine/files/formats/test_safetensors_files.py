import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from nanscope import scan_files
from nanscope.engine.files.reading import read_arrays
from support.files import only_error, places, planted, write_index, write_safetensors


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_what_the_safetensors_library_wrote_reads_back(tmp_path):
    dtypes = ["f2", "f4", "f8", "c8", "i1", "u1", "i2", "i4", "i8", "u8", "?"]
    arrays = {name: np.arange(6).reshape(2, 3).astype(name) for name in dtypes}
    arrays |= {"scalar": np.array(1.5), "empty": np.zeros((0, 2), "f4")}
    save_file(arrays, tmp_path / "m.safetensors", metadata={"format": "np"})
    found = read_arrays(tmp_path / "m.safetensors")
    assert found.keys() == arrays.keys()
    for name, x in arrays.items():
        np.testing.assert_array_equal(found[name], x, strict=True)


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("BF16", "bfloat16"),
        ("F8_E4M3", "float8_e4m3fn"),
        ("F8_E4M3FNUZ", "float8_e4m3fnuz"),
        ("F8_E5M2", "float8_e5m2"),
        ("F8_E5M2FNUZ", "float8_e5m2fnuz"),
        ("F8_E8M0", "float8_e8m0fnu"),
    ],
)
def test_every_bit_pattern_of_a_narrow_type_is_counted_as_ml_dtypes_counts_it(tmp_path, word, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    header = {"x": entry(word, x.shape, (0, x.nbytes))}
    path = write_safetensors(tmp_path / "m.safetensors", header, x.tobytes())
    [found] = scan_files(path).tensors
    with np.errstate(invalid="ignore"):
        assert found.nan_count == np.isnan(x).sum()
        assert found.pos_inf_count + found.neg_inf_count == np.isinf(x).sum()
    assert found.dtype == name
    assert read_arrays(path)["x"].dtype == dtype


def test_float4_is_unpacked_low_half_first(tmp_path):
    path = write_safetensors(tmp_path / "m", {"x": entry("F4", (4,), (0, 2))}, b"\x21\xf7")
    assert read_arrays(path)["x"].astype(float).tolist() == [0.5, 1, 6, -6]
    assert scan_files(path).verdict == "clean"


@pytest.mark.parametrize(
    ("header", "nbytes", "cause"),
    [
        ({"x": entry()}, 5, "truncated"),
        ({"x": entry()}, 12, "4 bytes belong to no tensor"),
        ({"x": entry(shape=(10**12,))}, 8, "a size of 8 bytes"),
        ({"x": entry(shape=(-1, -2))}, 8, "has the shape [-1, -2]"),
        ({"x": entry(shape=(2.0,))}, 8, "has the shape"),
        ({"x": entry(shape=(1,) * 64 + (2,))}, 8, "past the limit of 64"),
        ({"x": entry(), "y": entry()}, 8, "overlap before 'y'"),
        ({"x": entry(offsets=(8, 16))}, 16, "gap"),
        ({"x": entry("F128")}, 8, "unknown dtype 'F128'"),
        ({"x": 3}, 0, "does not describe 'x'"),
        ({}, 0, "holds no tensors"),
        (b'{"x": {}, "x": {}}', 0, "names 'x' twice"),
        (b'{"x": ' + b"[" * 100_000, 0, "nested too deeply"),
        (b'{"x": ', 0, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_lies_is_named(tmp_path, header, nbytes, cause):
    path = write_safetensors(tmp_path / "m.safetensors", header, bytes(nbytes))
    assert cause in only_error(scan_files(path))


def test_an_enormous_header_is_past_the_limit(tmp_path):
    path = tmp_path / "m.safetensors"
    with path.open("wb") as file:
        file.write((100_000_001).to_bytes(8, "little") + b'{"')
        file.truncate(100_000_100)
    assert "past the limit of 100,000,000" in only_error(scan_files(path))


@pytest.fixture
def sharded(tmp_path):
    names = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    save_file({"a": np.ones(3)}, tmp_path / names[0])
    save_file({"b": planted((2, 2), {(1, 0): np.inf})}, tmp_path / names[1])
    return write_index(tmp_path, dict(zip("ab", names, strict=True)))


def test_shards_are_scanned_once_however_they_are_reached(sharded):
    shards = sorted(sharded.parent.glob("*.safetensors"))
    for paths in (sharded, sharded.parent, [*shards, sharded, sharded.parent]):
        report = scan_files(paths)
        assert [(t.file, t.name) for t in report.tensors] == list(zip(shards, "ab", strict=True))
        assert places(report) == {"b": [(1, 0)]}
        assert not report.errors


@pytest.mark.parametrize("by", ["index", "folder", "names"])
def test_a_missing_shard_is_one_error(sharded, by):
    (sharded.parent / "model-00002-of-00002.safetensors").unlink()
    if by == "names":
        sharded.unlink()
    report = scan_files(sharded if by == "index" else sharded.parent)
    assert "model-00002-of-00002.safetensors is missing" in only_error(report)
    assert [tensor.name for tensor in report.tensors] == ["a"]


def test_a_shard_must_hold_what_its_index_promises(sharded):
    write_index(sharded.parent, dict.fromkeys(["a", "lost"], "model-00001-of-00002.safetensors"))
    assert "is missing 'lost'" in only_error(scan_files(sharded))


def test_an_index_that_names_itself_is_refused(sharded):
    write_index(sharded.parent, {"a": sharded.name})
    assert "is not a checkpoint" in only_error(scan_files(sharded))
