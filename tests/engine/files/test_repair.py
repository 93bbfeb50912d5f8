import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.numpy import save_file

from nanscope import FileError, NanscopeError, scan_files
from nanscope.engine.files.repair import can_repair, repair_file
from support.files import model_with, places, planted, save_external
from support.models import save

BAD = planted((30, 40), {(0, 1): np.nan, (7, 3): np.inf, (29, 39): -np.inf})
GOOD = np.nan_to_num(BAD, nan=0, posinf=1e4, neginf=-1e4)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8"])
@pytest.mark.parametrize("order", "CF")
def test_npy_keeps_its_dtype_and_order(tmp_path, dtype, order):
    np.save(tmp_path / "a.npy", BAD.astype(dtype, order=order))
    np.save(tmp_path / "expected.npy", GOOD.astype(dtype, order=order))
    repair = repair_file(tmp_path / "a.npy", tmp_path / "b.npy")
    assert (repair.replaced, repair.tensors) == (3, 1)
    assert repair.path.read_bytes() == (tmp_path / "expected.npy").read_bytes()


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
def test_npz_keeps_its_other_members_and_its_compression(tmp_path, saver):
    saver(tmp_path / "a.npz", w=BAD, ids=np.arange(3), words=np.array(["a"]), none=np.zeros(0))
    repair_file(tmp_path / "a.npz", tmp_path / "b.npz")
    with np.load(tmp_path / "b.npz") as repaired:
        np.testing.assert_array_equal(repaired["w"], GOOD, strict=True)
        assert [repaired[name].tolist() for name in ("ids", "words", "none")] == [
            [0, 1, 2],
            ["a"],
            [],
        ]
        is_stored = repaired.zip.infolist()[0].compress_type == zipfile.ZIP_STORED
    assert is_stored == (saver is np.savez)


def test_safetensors_keeps_its_metadata_and_can_keep_a_mask(tmp_path):
    arrays = {"w": BAD, "narrow": BAD.astype(ml_dtypes.bfloat16)}
    save_file(arrays, tmp_path / "a.safetensors", metadata={"step": "7"})
    repair = repair_file(tmp_path / "a.safetensors", tmp_path / "b", nan=2, neg_inf=-np.inf)
    assert (repair.replaced, repair.tensors) == (4, 2)
    with safe_open(tmp_path / "b", "np") as repaired:
        assert repaired.metadata() == {"step": "7"}
        assert repaired.get_tensor("w")[0, 1] == 2
    assert places(scan_files(repair.path)) == {"w": [(29, 39)], "narrow": [(29, 39)]}


def weights_of(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def test_onnx_stays_one_valid_file(tmp_path):
    onnx.save(model_with(large=BAD, small=BAD[0, :2], fine=GOOD), tmp_path / "a.onnx")
    repair = repair_file(tmp_path / "a.onnx", tmp_path / "b.onnx")
    (tmp_path / "a.onnx").unlink()
    onnx.checker.check_model(repair.path)
    np.testing.assert_equal(weights_of(repair.path), {"large": GOOD, "small": [1, 0], "fine": GOOD})


def test_onnx_constants_and_subgraphs_are_repaired(tmp_path):
    text = """g (bool c) => (float[2] y) {
        k = Constant <value_float = nan> ()
        y = If (c) <
            then_branch = a () => (float[2] p) { p = Constant <value_floats = [1.0, inf]> () },
            else_branch = b () => (float[2] q) { q = Constant <value = float[2] {nan, 1}> () }>
    }"""
    repair = repair_file(save(text, tmp_path / "a.onnx"), tmp_path / "b.onnx")
    onnx.checker.check_model(repair.path)
    assert (repair.replaced, scan_files(repair.path).verdict) == (3, "clean")


def test_external_data_goes_to_a_new_file_and_never_over_the_old(tmp_path):
    source = save_external(tmp_path / "a.onnx", "b.onnx.data", w=BAD, ids=np.arange(3))
    before = (tmp_path / "b.onnx.data").read_bytes()
    with pytest.raises(FileError, match="one of the files being read"):
        repair_file(source, tmp_path / "b.onnx", force=True)
    repair = repair_file(source, tmp_path / "c.onnx")
    assert repair.companions == (tmp_path / "c.onnx.data",)
    np.testing.assert_equal(weights_of(repair.path), {"w": GOOD, "ids": [0, 1, 2]})
    assert (tmp_path / "b.onnx.data").read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 4


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path):
    source, link, other = (tmp_path / name for name in ("a.npy", "link.npy", "other.npy"))
    np.save(source, BAD.astype("f2"))
    link.symlink_to(source)
    other.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for target, options, message in [
        (source, {"force": True}, "being read"),
        (link, {"force": True}, "being read"),
        (other, {}, "already exists"),
        (other, {"force": True, "pos_inf": 1e6}, "'a': pos_inf=1e.06 does not fit float16"),
    ]:
        with pytest.raises(NanscopeError, match=message):
            repair_file(source, target, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_what_cannot_be_wholly_repaired_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("1.5,nan\n")
    np.save(tmp_path / "s.npy", np.array([(np.nan,)], [("x", "f4")]))
    assert not can_repair(tmp_path / "t.csv")
    for name in ("t.csv", "s.npy"):
        with pytest.raises(FileError, match="cannot repair"):
            repair_file(tmp_path / name, tmp_path / "out")
