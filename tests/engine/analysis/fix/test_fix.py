"""Which nodes `fix` keeps in float32."""

import numpy as np
import onnx
import pytest

from nanscope.engine.convert.converter import convert
from nanscope.engine.convert.marks import remove_marks
from nanscope.engine.onnx.model import load_model
from support.fixing import fixed, norm_in_numpy, reasons, warned
from support.mixed import distance, noise, norm_inputs, norm_model, plainly, stepped, with_weights
from support.models import CASES, parse


@pytest.mark.parametrize("provider", ["cpu", "reference"])
def test_the_overflowing_region_stays_float32_and_the_weights_shrink(norm_file, provider):
    inputs, target = norm_inputs(), norm_file.with_name("mixed.onnx")
    naive, _ = stepped(convert(load_model(norm_file), "float16"), inputs)
    assert not naive["y"].any()
    report = fixed(norm_file, inputs, output=target, provider=provider)
    assert report.verdict == "verified"
    assert list(reasons(report)) == ["square", "mean", "root"]
    assert "past float16's 65,504" in reasons(report)["square"]
    outputs, dtypes = stepped(target, inputs)
    wide = [name for name, dtype in dtypes.items() if dtype == "float32" and "_to_" not in name]
    assert wide == ["square", "mean", "root"]
    error = distance(outputs["y"], norm_in_numpy(inputs["x"]))
    assert report.relative_error == pytest.approx(error, rel=0.01)
    assert error < 0.01
    assert report.size_ratio == target.stat().st_size / norm_file.stat().st_size < 0.55
    assert distance(plainly(target, inputs), outputs["y"]) < 0.01
    assert not any(node.metadata_props for node in onnx.load(target).graph.node)


def test_the_margin_covers_inputs_that_calibration_did_not_see():
    calm, wild = norm_inputs(20), norm_inputs(400)
    errors = [
        distance(stepped(report.content, wild)[0]["y"], norm_in_numpy(wild["x"]))
        for report in (fixed(norm_model(), calm, margin=2), fixed(norm_model(), calm))
    ]
    assert errors[0] == 1
    assert errors[1] < 0.01


def test_an_epsilon_that_would_vanish_still_guards_its_division():
    report = fixed(
        """g (float[4] x) => (float[4] y) <float eps = {1e-12}> {
        s = Abs(x)  v = Add(s, eps)  r = Sqrt(v)  d = Div(x, r)  y = Neg(d) }""",
        {"x": np.float32([1, 2, 3, 4])},
    )
    assert list(reasons(report)) == ["v", "r", "d"]
    assert "1e-12 would become 0" in reasons(report)["v"]
    assert stepped(report.content, {"x": np.zeros(4, np.float32)})[0]["y"].tolist() == [0] * 4


def test_a_chain_that_ends_in_integers_stays_float32():
    text = """g (float[N] x) => (float[N, 64] y) <float k = {3.0001}> {
        a = Mul(x, k)  b = Abs(a)  i = Cast<to = 7>(b)  y = Gather(table, i) }"""
    report = fixed(with_weights(text, table=noise(64, 64)), {"x": np.float32([0.5, 1.5])})
    assert list(reasons(report)) == ["a", "b", "i"]
    just_below = {"x": np.float32([1.9999])}  # float16 would make it 2, and the index 6
    assert distance(stepped(report.content, just_below)[0]["y"], noise(64, 64)[5]) < 1e-3


def test_nodes_that_only_move_values_do_not_break_a_region():
    report = fixed(
        """g (float[4] x) => (float[4] y) {
        a = Neg(x)  [up] b = Exp(a)  c = Cast<to = 1>(b)  [down] d = Log(c)  e = Transpose(d)
        f = Identity(e)  [again] h = Exp(f)  [back] i = Log(h)  y = Neg(i) }""",
        {"x": np.float32([-15, -14, 1, 2])},
    )
    assert list(reasons(report)) == ["up", "c", "down", "e", "f", "again", "back"]
    nodes = onnx.load_from_string(report.content).graph.node
    assert [node.input[0] for node in nodes if node.op_type == "Cast"] == [
        *("x", "a", "b", "i", "y_float16")
    ]


CANCELLING = """g (float[N, 64] x) => (float[N, 64] y) <float big = {500}> {
    h = MatMul(x, w1)  t = Tanh(h)  [up] u = Add(t, big)  [down] d = Sub(u, big)
    r = Relu(d)  y = MatMul(r, w2) }"""


def cancelling_model():
    return with_weights(CANCELLING, w1=noise(64, 64, scale=0.1), w2=noise(64, 64, seed=1))


def test_a_square_gets_the_margin_squared():
    text = "g (float[2] x) => (float[2] y) { a = Neg(x) s = Mul(a, a) r = Sqrt(s) y = Neg(r) }"
    assert fixed(text, {"x": np.float32([1, 3])}).kept == ()  # (3 × 64)² is 36,864
    assert list(reasons(fixed(text, {"x": np.float32([1, 5])}))) == ["s", "r"]


def test_large_scores_are_not_rounded_on_their_way_to_a_softmax():
    text = """g (float[2] x) => (float[2] y) <float k = {0.999}> {
        a = Abs(x)  b = Mul(a, k)  c = Add(b, k)  d = Softmax(c)  y = Neg(d) }"""
    assert fixed(text, {"x": np.float32([4, 5])}).kept == ()
    assert list(reasons(fixed(text, {"x": np.float32([40, 41])}))) == ["b", "c", "d"]


def test_a_region_ends_after_the_node_that_scales_its_result():
    text = """g (float[2] x) => (float[2] y) <float k = {0.3}> {
        e = Exp(x)  l = Log(e)  scaled = Mul(l, k)  y = Neg(scaled) }"""
    assert list(reasons(fixed(text, {"x": np.float32([4, 12])}))) == ["e", "l", "scaled"]


def test_an_error_past_the_tolerance_keeps_the_nodes_to_blame_and_no_others():
    assert fixed(cancelling_model(), norm_inputs(1), tolerance=0.5).kept == ()
    report = fixed(cancelling_model(), norm_inputs(1))
    assert list(reasons(report)) == ["up", "down"]
    assert "tolerance" in reasons(report)["up"]
    expected = plainly(cancelling_model(), norm_inputs(1))
    assert distance(stepped(report.content, norm_inputs(1))[0]["y"], expected) < 0.01


@pytest.mark.parametrize(
    ("name", "lifted"),
    [
        ("fp16_attention_scores_overflow", "/attn/MatMul_3"),
        ("fp16_cast_of_mask_filler_then_zero_times_inf", "/mask/Cast_1"),
        ("fp16_layernorm_square_overflow_zeroes_row", "/norm/Pow"),
        ("fp16_overflow_beside_harmless_mask", "/block0/Exp"),
    ],
)
def test_float16_models_are_lifted_to_the_answer_of_their_weights_in_float32(name, lifted):
    source, inputs = (
        onnx.load(CASES / name / "model.onnx"),
        dict(np.load(CASES / name / "inputs.npz")),
    )
    report = fixed(source, inputs)
    assert lifted in reasons(report)
    assert "matches a float32 run of its own weights" in report.headline
    assert report.converted >= len(report.kept)
    mixed = onnx.load_from_string(report.content)
    assert (mixed.graph.input, mixed.graph.output) == (source.graph.input, source.graph.output)
    (ours,) = stepped(mixed, inputs)[0].values()
    wide = {name: np.float32(x) if x.dtype == np.float16 else x for name, x in inputs.items()}
    assert distance(ours, plainly(widened_by_hand(source), wide)) < 0.01


def widened_by_hand(model):
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            values = np.float32(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for node in model.graph.node:
        if node.op_type == "Cast":
            node.attribute[0].i = onnx.TensorProto.FLOAT
    return model


def test_a_state_that_overflows_in_a_loop_is_lifted_with_its_loop():
    report = fixed(
        """g (float16[2] x) => (float16[2] y) <int64 n = {8}, float16 k = {18432}> {
        a = Abs(x)
        [loop] s = Loop(n, , a) <body = b (int64 i, bool c, float16[2] v) => (bool d, t) {
            d = Identity(c)  [grow] t = Mul(v, k) }>
        [log] y = Log(s) }""",
        {"x": np.float16([1, 2])},
    )  # the parser takes float16 as bits: k is 8
    assert set(reasons(report)) == {"loop", "grow", "log"}
    outputs, _ = stepped(report.content, {"x": np.float16([1, 2])})
    np.testing.assert_allclose(outputs["y"], np.log([8.0**8, 2 * 8.0**8]), rtol=1e-3)


def test_a_bfloat16_model_becomes_one_that_onnxruntime_can_run():
    source = convert(load_model(norm_model()), "bfloat16").proto
    remove_marks(source)
    report = fixed(source, norm_inputs())
    assert "square" in reasons(report)
    expected = norm_in_numpy(norm_inputs()["x"])
    assert distance(plainly(report.content, norm_inputs()), expected) < 0.01


def test_a_second_fix_changes_nothing():
    once = fixed(norm_model(), norm_inputs())
    assert fixed(once.content, norm_inputs()).content == once.content


def test_a_branch_that_no_input_takes_is_not_converted():
    report = fixed(
        """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = yes () => (float[2] a) { a = Neg(x) },
        else_branch = no () => (float[2] b) { b = Exp(x) }> }""",
        {"x": np.float32([1, 2]), "c": np.array(True)},
    )
    assert warned(report, "no input ran 1 node, such as b (Exp)")
    assert "1 not run by these inputs; first b" in str(report)
    assert "1 around a branch or body that was not run; first y" in str(report)
    outputs, _ = stepped(report.content, {"x": np.float32([20, 30]), "c": np.array(False)})
    np.testing.assert_allclose(outputs["y"], np.exp([20, 30]), rtol=1e-6)


def test_an_overflow_on_one_call_of_a_function_keeps_its_nodes():
    text = """g (float[2] x) => (float[2] y) <float k = {200}> {
        a = local.Norm(x)  b = Mul(x, k)  c = local.Norm(b)  y = Add(a, c) }
        <domain: "local", opset_import: ["": 18]>
        Norm (v) => (r) { [square] s = Mul(v, v)  [root] r = Sqrt(s) }"""
    report = fixed(parse(text, imports='"local": 1'), {"x": np.float32([1, 2])})
    assert list(reasons(report)) == ["square", "root"]
    assert stepped(report.content, {"x": np.float32([1, 2])})[0]["y"].tolist() == [201, 402]


def test_an_operator_without_a_float16_kernel_stays_float32():
    text = """g (float[2, 2] x, int64[2, 2] i) => (float[2, 2] y) {
        e = EyeLike<dtype = 1>(i)  y = Add(x, e) }"""
    inputs = {"x": noise(2, 2), "i": np.zeros((2, 2), np.int64)}
    report = fixed(text, inputs)
    assert distance(plainly(report.content, inputs), inputs["x"] + np.eye(2)) < 1e-3
