"""When `fix` verifies, fails or warns."""

import json

import numpy as np
import pytest

from nanscope.engine.errors import UsageError
from support.commands import spoil_plain_runs
from support.fixing import fixed, reasons, warned
from support.mixed import noise, norm_inputs, norm_model, plainly, with_weights
from support.models import CASES, parse


def test_every_input_set_is_calibrated_and_checked():
    report = fixed(norm_model(), norm_inputs(1), norm_inputs(400), margin=1)
    document = json.loads(report.to_json())
    assert "square" in [kept["name"] for kept in document["kept"]]
    assert [entry["label"] for entry in document["sets"]] == ["set 1", "set 2"]
    assert document["relative_error"] == max(e["relative_error"] for e in document["sets"])


def test_few_or_generated_inputs_are_warned_of():
    assert warned(fixed(norm_model(), norm_inputs()), "inputs are few")
    assert fixed(norm_model(), *[norm_inputs(scale) for scale in (1, 2, 3, 4)]).warnings == ()
    generated = fixed(norm_model())
    assert warned(generated, "generated inputs (x)")
    assert "generated" in generated.headline
    assert json.loads(generated.to_json())["generated_inputs"] == ["x"]


@pytest.mark.parametrize("tolerance", [0, 1e-7])
def test_a_tolerance_that_no_mix_meets_fails_and_writes_nothing(tmp_path, tolerance):
    report = fixed(norm_model(), norm_inputs(), tolerance=tolerance, output=tmp_path / "m.onnx")
    assert report.verdict == "failed"
    assert "relative error" in report.headline
    assert "only all-float32 would pass" in report.headline
    assert json.loads(report.to_json())["size_ratio"] is None
    with pytest.raises(UsageError, match="failed"):
        report.save(tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Log(x)", "NaN or Inf on set 1 in float32 too"),
        ("y = mine.Op(x)", "cannot finish"),
        ("c = Constant<value_ints = [0]>() y = Slice(x, c, c)", "nothing can be checked"),
    ],
)
def test_a_model_without_a_sound_float32_run_fails(body, words):
    model = parse(f"g (float[2] x) => (float[N] y) {{ {body} }}", imports='"mine": 1')
    report = fixed(model, {"x": np.float32([-1, 1])})
    assert report.verdict == "failed"
    assert words in str(report)
    assert json.loads(report.to_json())["relative_error"] is None


def test_a_model_in_which_no_node_is_safe_in_float16_stays_float32_and_says_so(tmp_path):
    text, inputs = "g (float[2] x) => (float[2] y) { y = Exp(x) }", {"x": np.float32([1, 20])}
    report = fixed(text, inputs, output=tmp_path / "m.onnx")
    assert (report.verdict, report.relative_error) == ("verified", 0)
    assert "no node of it is float16" in report.headline
    assert list(reasons(report)) == ["y"]
    np.testing.assert_allclose(plainly(tmp_path / "m.onnx", inputs), np.exp([1, 20]), rtol=1e-6)


def test_a_model_with_nothing_to_convert_fails(tmp_path):
    text = "g (double[2] x) => (double[2] y) { y = Exp(x) }"
    report = fixed(text, {"x": np.float64([1, 2])}, output=tmp_path / "m.onnx")
    assert report.verdict == "failed"
    assert "has a float16 form" in report.headline
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(x, x)  all = SequenceConstruct(s)  big = SequenceAt(all, first)",  # 300²
        "big = DequantizeLinear(steps, scale)",  # 100 × 1,000
    ],
)
def test_an_overflow_that_cannot_be_lifted_is_not_verified_against_itself(body):
    text = f"""g (float16[2] x) => (float16[2] y)
        <int64 first = {{0}}, int8[2] steps = {{100, 1}}> {{ {body}  y = Div(x, big) }}"""
    model = with_weights(parse(text, opset=21), scale=np.array(1000, np.float16))
    report = fixed(model, {"x": np.float16([300, 2])})
    assert report.verdict == "failed"
    assert "cannot be lifted" in report.headline


def test_a_nan_that_float32_absorbs_is_warned_of():
    case = CASES / "argmax_hides_nan_logits"
    assert warned(fixed(case / "model.onnx", case / "inputs.npz"), "NaN in float32 too")


def test_an_answer_that_a_float16_output_cannot_hold_fails_with_its_size():
    case = CASES / "loop_state_overflows_at_iteration_5"
    report = fixed(case / "model.onnx", case / "inputs.npz")
    assert report.verdict == "failed"
    assert "'forecast' reaches 1.09e+07" in report.headline


@pytest.mark.parametrize("provider", ["cpu", "reference"])
def test_random_nodes_draw_the_same_numbers_in_both_runs(provider):
    text = "g (float[64] x) => (float[64] y) { a = Neg(x) r = RandomNormalLike(a) y = Add(a, r) }"
    report = fixed(text, {"x": noise(64)}, provider=provider)
    assert list(reasons(report)) == ["r"]
    assert 0 < report.relative_error < 1e-3
    assert warned(report, "random nodes")


def test_a_flaw_of_the_source_is_a_warning():
    model = norm_model()
    model.graph.output[0].type.tensor_type.ClearField("shape")
    report = fixed(model, norm_inputs())
    assert report.verdict == "verified"
    assert warned(report, "onnx.checker refuses the source")


@pytest.mark.parametrize(
    "options",
    [{"margin": 0.5}, {"margin": np.nan}, {"margin": "8"}, {"tolerance": -1}, {"tolerance": None}],
)
def test_senseless_options_are_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        fixed(norm_model(), norm_inputs(), **options)


# 10 × 0.1 is 1 once it is rounded. A plain run leaves it at 0.99976, ten times float16's 0.1.
JUST_ONE = """g (float[2] x) => (float[2] y) <float tenth = {{0.1}}, float one = {{1}}> {{
    [scale] a = Mul(x, tenth)  b = Sub(a, one)  {} }}"""


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("y = Sqrt(b)", [0, 2]),
        ("y = Floor(b)", [0, 4]),
        ("r = RandomUniformLike<high = 1e-9>(x)  s = Sqrt(b)  y = Add(s, r)", [0, 2]),
    ],
)
@pytest.mark.parametrize("before", [[], [{"x": np.float32([25, 55])}]])
def test_nodes_that_go_wrong_only_in_a_plain_run_stay_float32(before, ending, expected):
    inputs = {"x": np.float32([10, 50])}
    report = fixed(JUST_ONE.format(ending), *before, inputs)
    np.testing.assert_allclose(plainly(report.content, inputs), expected, atol=0.01)
    assert "in a plain run" in reasons(report)["scale"]


def test_nan_in_a_plain_run_fails_even_if_the_source_gives_it_too(tmp_path, monkeypatch):
    spoilt = {"y": np.full((4, 64), np.nan, np.float32)}
    spoil_plain_runs(monkeypatch, lambda _: spoilt)
    report = fixed(norm_model(), norm_inputs(), output=tmp_path / "m.onnx")
    assert report.verdict == json.loads(report.to_json())["sets"][0]["verdict"] == "failed"
    assert "NaN or Inf in a plain run" in report.headline
    assert list(tmp_path.iterdir()) == []


def test_a_finite_difference_that_the_source_shows_too_is_a_warning(monkeypatch):
    spoilt = {"y": np.ones((4, 64), np.float32)}
    spoil_plain_runs(monkeypatch, lambda _: spoilt)
    report = fixed(norm_model(), norm_inputs())
    assert report.verdict == "verified"
    assert warned(report, "so does a plain run in float32")


@pytest.mark.parametrize(
    ("body", "warns"),
    [
        ("[grow] s = Mul(x, x)  d = Div(x, s)", True),  # 1e40
        ("m = Add(x, mask)  n = Abs(x)  [grow] s = Mul(m, n)  d = Div(x, s)", True),
        ("[grow] s = ReduceSumSquare(x)  d = Div(x, s)", True),
        ("m = Add(x, mask)  d = Softmax(m)", False),
        ("r = Relu(x)  l = Log(r)  d = Exp(l)", False),
    ],
)
def test_an_overflow_that_float32_absorbs_is_warned_of(body, warns):
    text = f"g (float[2] x) => (float[2] y) <float[2] mask = {{0, -inf}}> {{ {body}  y = Tanh(d) }}"
    report = fixed(text, {"x": np.float32([-1e20, 1])})
    assert report.verdict == "verified"
    assert [w.split()[0] for w in report.warnings if "Inf in float32 too" in w] == ["grow"] * warns


def test_the_text_says_how_the_model_was_checked():
    assert "Checked by a strict run on 1 input set" in str(fixed(norm_model(), norm_inputs()))
