import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from nanscope import scan_files
from nanscope.engine.files.reading import is_onnx_model, open_tensors, read_arrays
from support.files import LFS_POINTER, model_with, only_error, places, planted, save_external
from support.models import save


def test_weights_are_found_in_constants_subgraphs_and_functions(tmp_path):
    path = save(
        """
        main (bool c) => (float[2] y) <float[2] top = {1, nan}> {
            one = Constant <value_float = inf> ()
            many = Constant <value_floats = [1.0, 2.0, nan]> ()
            gentle = LeakyRelu <alpha = inf> (top)
            y = If (c) <
                then_branch = yes () => (float[2] a) <float[2] inner = {-inf, 0}> {
                    a = local.f (inner)
                },
                else_branch = no () => (float[2] inner) {
                    inner = Constant <value = float[2] {0, nan}> ()
                }>
        }
        <domain: "local", opset_import: ["": 18]>
        f (x) => (z) {
            k = Constant <value = float[1, 2] {0, inf}> ()
            z = Add (x, k)
        }
        """,
        tmp_path / "m.onnx",
        imports='"local": 1',
    )
    assert places(scan_files(path)) == {
        "top": [(1,)],
        "one": [()],
        "many": [(2,)],
        "inner": [(0,)],
        "inner#2": [(1,)],
        "f.k": [(0, 1)],
    }


@pytest.mark.parametrize("indices", [[9, 2], [[2, 1], [0, 2]]])
def test_a_sparse_weight_is_located_in_its_dense_shape(tmp_path, indices):
    model = model_with()
    values = numpy_helper.from_array(np.array([np.nan, 5], "f4"), "s")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [3, 4])
    model.graph.sparse_initializer.append(sparse)
    onnx.save(model, tmp_path / "m.onnx")
    report = scan_files(tmp_path)
    assert places(report) == {"s": [(2, 1)]}
    assert report.counts.total_elements == 12
    expected = [[0, 0, 5, 0], [0] * 4, [0, np.nan, 0, 0]]
    np.testing.assert_array_equal(read_arrays(tmp_path)["s"], expected)


@pytest.mark.parametrize("length", [3, 5000])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_small_and_large_weights_of_any_type(tmp_path, dtype, length):
    x = planted(length, {length - 1: np.nan}, dtype)
    packed = np.ones(length, ml_dtypes.int4)
    onnx.save(model_with(w=x, packed=packed, words=np.array(["a"], object)), tmp_path / "m.onnx")
    report = scan_files(tmp_path)
    assert (places(report), report.errors) == ({"w": [(length - 1,)]}, ())
    assert read_arrays(tmp_path)["w"].tobytes() == x.tobytes()


def test_axes_carry_the_names_that_the_model_declares(tmp_path):
    text = "g (float[tokens, 1] w) => (float[2, 1] y) <float[2, 1] w = {1, 2}> { y = Relu (w) }"
    assert open_tensors(save(text, tmp_path / "m.onnx")).tensors[0].axis_names == ("tokens", None)


def test_external_data_is_read_with_its_model_and_is_no_stranger_in_the_folder(tmp_path):
    save_external(tmp_path / "m.onnx", "weights.bin", w=planted((40, 40), {(3, 9): np.inf}))
    report = scan_files(tmp_path)
    assert (places(report), report.errors, report.passed_over) == ({"w": [(3, 9)]}, (), ())


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "missing"), (bytes(5), "truncated"), (LFS_POINTER, "git-lfs")]
)
def test_damaged_external_data_gets_one_line(tmp_path, content, cause):
    path = save_external(tmp_path / "m.onnx", "w.data", a=np.ones(2), b=np.ones(2))
    (tmp_path / "w.data").unlink()
    if content:
        (tmp_path / "w.data").write_bytes(content)
    assert cause in only_error(scan_files(path))


def test_a_pb_tensor_goes_by_its_own_name_or_its_file(tmp_path):
    x = planted((2, 3), {(1, 2): np.nan})
    onnx.save_tensor(numpy_helper.from_array(x, "ids"), tmp_path / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(np.array(np.inf)), tmp_path / "output_0.pb")
    assert places(scan_files(tmp_path)) == {"ids": [(1, 2)], "output_0": [()]}


def test_a_model_is_told_from_a_tensor_by_content(tmp_path):
    (tmp_path / "model.pb").write_bytes(model_with(w=np.ones(2)).SerializeToString())
    (tmp_path / "tensor.onnx").write_bytes(numpy_helper.from_array(np.ones(2)).SerializeToString())
    assert is_onnx_model(tmp_path / "model.pb")
    assert not is_onnx_model(tmp_path / "tensor.onnx")
    assert len(scan_files(tmp_path).tensors) == 2


def test_another_protobuf_message_is_not_taken_for_a_tensor(tmp_path):
    (tmp_path / "graph.pb").write_bytes(model_with(w=np.ones(2)).graph.SerializeToString())
    assert "not an ONNX tensor" in only_error(scan_files(tmp_path))


def test_floats_that_a_function_makes_constants_of_are_weights(tmp_path):
    path = save(
        """
        main (float[2] x) => (float[2] y) {
            a = local.inner <one = nan, many = [1.0, inf], slope = inf> (x)
            y = local.outer <passed = -inf> (a)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        outer <passed> (x) => (z) { z = local.inner <one: float = @passed> (x) }
        <domain: "local", opset_import: ["": 18]>
        inner <one, many: floats = [nan, 0.0], slope: float = inf> (x) => (z) {
            k = Constant <value_float: float = @one> ()
            go = Constant <value = bool {1}> ()
            m = If (go) <
                then_branch = yes () => (p) { p = Constant <value_floats: floats = @many> () },
                else_branch = no () => (q) { q = LeakyRelu <alpha: float = @slope> (x) }>
            z = Add (k, m)
        }
        """,
        tmp_path / "m.onnx",
        imports='"local": 1',
    )
    assert places(scan_files(path)) == {
        "a.one": [()],
        "a.many": [(1,)],
        "y.passed": [()],
        "inner.many": [(0,)],
    }


def test_the_lists_of_a_classical_model_are_weights(tmp_path):
    path = save(
        """
        main (float[1, 2] x) => (float[1, 1] y) {
            a = ai.onnx.ml.Imputer <replaced_value_float = nan, imputed_value_floats = [0.0]> (x)
            b = ai.onnx.ml.LinearRegressor <coefficients = [1.0, nan]> (a)
            y = local.fit <slopes = [inf]> (b)
        }
        <domain: "local", opset_import: ["ai.onnx.ml": 3]>
        fit <slopes> (x) => (z) {
            z = ai.onnx.ml.LinearRegressor <coefficients: floats = @slopes> (x)
        }
        """,
        tmp_path / "m.onnx",
        imports='"local": 1, "ai.onnx.ml": 3',
    )
    assert places(scan_files(path)) == {"b.coefficients": [(1,)], "y.slopes": [(0,)]}
