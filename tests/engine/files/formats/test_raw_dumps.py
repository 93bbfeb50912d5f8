import ml_dtypes
import numpy as np
import pytest

from nanscope import scan_files
from nanscope.engine.errors import UsageError
from support.files import only_error, places, planted


@pytest.fixture
def dump(tmp_path):
    planted((3, 4), {(2, 1): np.nan}).tofile(tmp_path / "d.bin")
    return tmp_path / "d.bin"


@pytest.mark.parametrize("shape", ["3,4", "3x4", "(3, 4)", "-1,4", (3, 4), [3, -1]])
def test_a_shape_may_be_spelled_in_many_ways(dump, shape):
    assert places(scan_files(dump, dtype=np.float32, shape=shape)) == {"d": [(2, 1)]}


@pytest.mark.parametrize(
    ("stored", "named"), [(">f4", ">f4"), (ml_dtypes.bfloat16, "bf16"), ("f2", "torch.float16")]
)
def test_without_a_shape_a_dump_is_a_vector(tmp_path, stored, named):
    planted(5, {3: np.inf}, stored).tofile(tmp_path / "d.raw")
    assert places(scan_files(tmp_path, dtype=named)) == {"d": [(3,)]}


def test_a_dump_whose_bytes_look_like_text_or_a_pickle_is_still_a_dump(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"AAAA")
    (tmp_path / "b.bin").write_bytes(b"\x80\x02}\x00")
    assert [t.shape for t in scan_files(tmp_path, dtype="float32").tensors] == [(1,), (1,)]


def test_a_file_that_describes_itself_ignores_the_dtype(tmp_path):
    np.save(tmp_path / "x.npy", planted(2, {1: np.nan}, "f8"))
    assert places(scan_files(tmp_path, dtype="int8")) == {"x": [(1,)]}


def test_a_dump_that_does_not_fit_names_the_flag(dump):
    assert "pass --dtype" in only_error(scan_files(dump))
    assert "do not fit the shape [5, -1]" in only_error(scan_files(dump, dtype="f4", shape="5,-1"))
    dump.write_bytes(bytes(7))
    assert "not a whole number of float32" in only_error(scan_files(dump, dtype="f4"))


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "float33"},
        {"dtype": "U4"},
        {"dtype": object},
        {"dtype": "int4"},
        {"shape": "3,4"},
        {"dtype": "f4", "shape": "3,a"},
        {"dtype": "f4", "shape": (-1, -1)},
        {"dtype": "f4", "shape": (1.5,)},
        {"delimiter": "ab"},
        {"decimal": ";"},
        {"skip_rows": -1},
    ],
    ids=str,
)
def test_senseless_options_are_refused(dump, options):
    with pytest.raises(UsageError):
        scan_files(dump, **options)


@pytest.mark.parametrize("name", ["act.dat", "act"])
@pytest.mark.parametrize("size", [1, 4096])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "bfloat16", "float8_e5m2", "float8_e4m3fn"]
)
def test_a_dump_of_one_bad_value_is_not_taken_for_text(tmp_path, name, size, value, dtype):
    np.save(tmp_path / "fine.npy", np.ones(1))
    np.full(size, value).astype(dtype).tofile(tmp_path / name)
    assert scan_files(tmp_path, dtype=dtype).counts.total_issues == size
    assert "--dtype" in only_error(scan_files(tmp_path))
