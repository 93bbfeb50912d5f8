"""B as quantisers, optimisers and exporters leave it."""

import numpy as np
import onnx
import pytest

from nanscope.engine.models.job import Job
from nanscope.engine.models.providers import runtime
from support.commands import diff
from support.layers import batch, damaged, dense, forward, relative, weights, with_weights
from support.models import parse
from support.quantising import quantised

X = batch()


def run(a, b, **options):
    return diff(Job(a, (X,)), b, **options)


def names(report):
    return [suspect.name for suspect in report.suspects]


@pytest.mark.parametrize("how", ["dynamic", "QDQ", "QOperator"])
def test_the_layer_whose_outlier_ruins_quantisation_comes_first(tmp_path, how):
    arrays = weights()
    arrays["w1"][:, 0], arrays["b1"][0] = 0, -1  # a dead unit, so that only the scale suffers
    arrays["w2"][0, 0] = 100
    report = run(*quantised(tmp_path, dense(arrays), [X], how))
    first, second, *_ = report.suspects
    assert report.verdict == "differs"
    assert first.name == "second"
    assert first.output_error > 4 * second.output_error


def test_a_relu_that_the_quantiser_absorbs_is_no_suspect(tmp_path):
    report = run(*quantised(tmp_path, dense(), [X], "QDQ"), tolerance=0.1)
    assert report.verdict == "agrees"
    assert report.suspects[0].output_error < 0.05
    assert not report.worst.skipped
    assert next(row for row in report.tensors if row.name == "h3").relative_error < 0.05


@pytest.mark.parametrize("weight", [None, "w1", "b1", "w2"])
def test_a_model_that_onnxruntime_has_fused(tmp_path, weight):
    ort = runtime()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "b.onnx")
    model = dense(damaged(weight) if weight else None)
    ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    assert "FusedGemm" in [node.op_type for node in onnx.load(tmp_path / "b.onnx").graph.node]
    report = run(dense(), tmp_path / "b.onnx")
    assert report.verdict == ("differs" if weight else "agrees")
    if weight:
        assert names(report)[0] == {"w1": "first", "b1": "bias", "w2": "second"}[weight]
    if weight == "w1":
        assert report.suspects[0].nodes == ("first", "bias", "relu")
        assert report.suspects[0].replaced_by == ("FusedGemm",)


FOLDED = """g (float[N, 8] x) => (float[N, 8] y) {
    h1 = Gemm(x, w1, b1)
    h3 = Relu(h1)
    h4 = MatMul(h3, w2)
    h5 = Tanh(h4)
    y = MatMul(h5, w3)
}"""


def test_a_name_that_a_fusion_keeps_for_a_later_tensor_accuses_nobody():
    report = run(dense(), with_weights(FOLDED, damaged("w3", by=0.01)))
    assert names(report)[0] == "third"
    assert all(suspect.output_error < 1e-5 for suspect in report.suspects[1:])
    assert [skipped.name for skipped in report.worst.skipped] == ["h1"]
    assert "h1" not in [row.name for row in report.tensors]


def test_a_scale_that_is_moved_across_a_relu_accuses_nobody():
    text = """g (float[N, 8] x) => (float[N, 8] y) {
        h1 = MatMul(x, w1) h2 = Relu(h1) h3 = MatMul(h2, w2) [third] y = MatMul(h3, w3)
    }"""
    w = damaged("w3", by=0.01)
    moved = w | {"w1": w["w1"] * 4, "w2": w["w2"] / 4}
    report = run(with_weights(text, weights()), with_weights(text, moved))
    assert names(report) == ["third"]
    assert [skipped.name for skipped in report.worst.skipped] == ["h1", "h2"]


def test_a_name_for_a_tensor_of_another_shape_is_skipped():
    a = parse("g (float[N, 8] x) => (float[N, 8] y) { h = Neg(x) y = Abs(h) }")
    b = parse("""g (float[N, 8] x) => (float[N, 8] y) {
        h = Transpose(x) back = Transpose(h) y = Abs(back)
    }""")
    report = run(a, b)
    assert report.verdict == "agrees"
    assert [skipped.name for skipped in report.worst.skipped] == ["h"]


def renamed(model, rename):
    for node in model.graph.node:
        node.name = ""
        node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
    for item in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        item.name = rename(item.name)
    return model


@pytest.mark.parametrize(
    "rename",
    [lambda name: f"other/{name}", lambda n: f"h{int(n[1]) + 1}" if n[0] == "h" else n],
    ids=["all new", "numbers shifted"],
)
def test_renamed_tensors_are_lined_up_by_structure(rename):
    report = run(dense(), renamed(dense(damaged("w2")), rename))
    expected = relative(forward(X["x"], damaged("w2")), forward(X["x"], weights()))
    assert names(report) == ["second"]
    assert report.suspects[0].nodes == ("second",)
    assert report.suspects[0].output_error == pytest.approx(expected, rel=1e-4)


def test_parallel_branches_in_another_order_are_told_apart_by_their_weights():
    text = "g (float[N, 8] x) => (float[N, 8] y) {{ {} {} y = Sub(q, k) }}"
    q, k = "q = MatMul(x, w1)", "k = MatMul(x, w2)"
    b = renamed(with_weights(text.format(k, q), weights()), str.upper)
    report = run(with_weights(text.format(q, k), weights()), b)
    assert {row.name: row.relative_error for row in report.tensors} == {"q": 0, "k": 0, "y": 0}
    assert "by position" in report.warnings[0]


def test_a_tensor_that_b_computed_ahead_of_time_is_still_compared():
    text = "g (float[N, 8] x) => (float[N, 8] y) {{ {} y = MatMul(x, t) }}"
    a = with_weights(text.format("[fold] t = Transpose(w1)"), weights())
    for array, expected in [(weights()["w1"].T, []), (weights()["w1"], ["fold"])]:
        assert names(run(a, with_weights(text.format(""), {"t": array}))) == expected


def test_inputs_are_narrowed_to_the_integers_that_b_takes():
    text = "g ({0}[2] x) => ({0}[2] y) {{ y = Neg(x) }}"
    a, b = parse(text.format("int64")), parse(text.format("int32"))
    assert diff(Job(a, ({"x": np.array([1, 2])},)), b).verdict == "agrees"


@pytest.mark.parametrize(("weight", "node"), [("w1", "query"), ("w2", "key")])
def test_a_damaged_weight_is_found_after_it_was_joined_to_another(weight, node):
    a = """g (float[N, 8] x) => (float[N, 16] y) {
        [query] q = MatMul(x, w1) [key] k = MatMul(x, w2) y = Concat<axis = 1>(q, k)
    }"""
    w = damaged(weight)
    b = with_weights(
        "g (float[N, 8] x) => (float[N, 16] y) { y = Gemm(x, both) }",
        {"both": np.hstack([w["w1"], w["w2"]])},
    )
    assert names(run(with_weights(a, weights()), b)) == [node]


def test_a_shape_that_an_optimiser_has_spelled_differently_is_no_difference():
    text = "g (float[N, 8] x) => (float[N, 8] y) {{ {} y = Reshape(x, shape) }}"
    b = with_weights(text.format(""), {"shape": np.array([0, -1])})
    report = run(parse(text.format("shape = Shape(x)")), b)
    assert {row.name: row.relative_error for row in report.tensors} == {"y": 0}


def test_the_casts_of_a_mixed_precision_converter_hide_no_suspect():
    runtime()
    from onnxruntime.transformers.float16 import convert_float_to_float16

    options = {"keep_io_types": True, "node_block_list": ["second"]}
    assert run(dense(), convert_float_to_float16(dense(), **options)).verdict == "agrees"
    report = run(dense(), convert_float_to_float16(dense(damaged("w2")), **options))
    expected = relative(forward(X["x"], damaged("w2")), forward(X["x"], weights()))
    assert names(report)[0] == "second"
    assert report.suspects[0].output_error == pytest.approx(expected, rel=0.02)
    assert report.suspects[1].output_error < 1e-3
